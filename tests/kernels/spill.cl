// More values in a loop than there are registers.
// launch: 32 by 32
#include "kernel.h"

KERNEL {
    uint i = ITEM(0), v[300], sum = 0;
#pragma unroll
    for (int k = 0; k < 300; k++) v[k] = in[i + k * 7];
#pragma nounroll
    for (uint round = 0; round < n - 34; round++) {
#pragma unroll
        for (int k = 0; k < 300; k++) v[k] = v[k] * 5 + (v[(k + 97) % 300] ^ round);
    }
#pragma unroll
    for (int k = 0; k < 300; k++) sum = sum * 3 + v[k];
    out[i] = sum;
}
