// Matrix multiplication in which each item keeps a tile in registers.
// launch: 8,8 by 8,8
#include "../kernel.h"

KERNEL {
    local float left[8][32], right[8][32];
    uint x = ITEM(0), y = ITEM(1);
    float sums[4][4] = {0};
    for (uint tile = 0; tile < n / 16; tile++) {
        for (int k = 0; k < 4; k++) {
            left[y][x * 4 + k] = small(in[tile * 256 + y * 32 + x * 4 + k]);
            right[y][x * 4 + k] = small(in[2048 + tile * 256 + y * 32 + x * 4 + k]);
        }
        SYNC();
        for (int k = 0; k < 8; k++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) sums[i][j] = __builtin_fmaf(left[k][y * 4 + i], right[k][x * 4 + j], sums[i][j]);
        SYNC();
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) out[(y * 4 + i) * 32 + x * 4 + j] = as_uint(sums[i][j]);
}
