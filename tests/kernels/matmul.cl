// A product of matrices, in tiles.
// launch: 16,16 by 8,8
#include "kernel.h"

KERNEL {
    local float a[8][8], b[8][8];
    uint x = ITEM(0), y = ITEM(1), column = GROUP(0) * 8 + x, row = GROUP(1) * 8 + y, depth = n - 5;
    float sum = 0;
    for (uint tile = 0; tile < depth; tile += 8) {
        a[y][x] = small(in[row * depth + tile + x]);
        b[y][x] = small(in[2048 + (tile + y) * 16 + column]);
        SYNC();
        for (int k = 0; k < 8; k++) sum = __builtin_fmaf(a[y][k], b[k][x], sum);
        SYNC();
    }
    out[row * 16 + column] = as_uint(sum);
}
