// Constants within indices, some of which wrap and so are no displacement.
// launch: 32 by 32
#include "../kernel.h"

KERNEL {
    local uint shared[4][40];
    int i = ITEM(0), below = i - (int)n;
    uint huge = i - n, word = in[i];
    uchar byte = word;
    char tiny = word >> 8;
    global const uint *middle = in + 2048;
    for (int row = 0; row < 4; row++) shared[row][i + 2] = in[i * 4 + row];
    SYNC();
    out[i] = in[huge + 40] + 3 * in[huge + 41] + 5 * middle[below + 1] + 7 * middle[below - 3] + 9 * middle[(below + 2) * 3];
    out[i + 32] = in[(uchar)(byte + 200)] + 3 * middle[(char)(tiny + 100)] + 5 * middle[tiny - 1] + 7 * in[(byte << 1 | 1) + byte];
    out[i + 64] = shared[word & 3][33 - i] + 3 * shared[1][below + 39] + 5 * shared[(word & 1) + 2][(i ^ 1) + 2];
    out[i + 96] = middle[(long)below + 1100] + 3 * in[n + 1] + 5 * in[n - 1] + 7 * middle[1 - (int)n];
}
