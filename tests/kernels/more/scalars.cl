// More values that all lanes share than there are scalar registers, and many arguments.
// launch: 32 by 32
#include "../kernel.h"

#define EIGHT(p) p##0, p##1, p##2, p##3, p##4, p##5, p##6, p##7
#define SUM(p) (p##0 + 2 * p##1 + 3 * p##2 + 4 * p##3 + 5 * p##4 + 6 * p##5 + 7 * p##6 + 8 * p##7)
#define PASS(k) v[k], v[k + 1], v[k + 2], v[k + 3], v[k + 4], v[k + 5], v[k + 6], v[k + 7] + i

CALLED uint many(EIGHT(uint a), EIGHT(uint b), EIGHT(uint c), EIGHT(ulong d), EIGHT(uchar e)) {
    return SUM(a) ^ SUM(b) ^ SUM(c) ^ SUM(d) >> 3 ^ SUM(e);
}

KERNEL {
    uint i = ITEM(0), v[140], sum = 0;
#pragma unroll
    for (int k = 0; k < 140; k++) v[k] = in[k + n];
#pragma nounroll
    for (uint round = 0; round < n - 34; round++) {
#pragma unroll
        for (int k = 0; k < 140; k++) v[k] = v[k] * 5 + (v[(k + 31) % 140] ^ round);
        if (in[i + round] & 1) sum += many(PASS(0), PASS(20), PASS(50), PASS(80), PASS(100));
    }
#pragma unroll
    for (int k = 0; k < 140; k++) sum = sum * 3 + v[k];
    out[i] = sum;
}
