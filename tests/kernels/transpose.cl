// A transposition through padded tiles.
// launch: 32,8 by 16,4
#include "kernel.h"

KERNEL {
    local uint tile[16][17];
    uint x = ITEM(0), y = ITEM(1);
    for (uint j = 0; j < 16; j += 4) tile[y + j][x] = in[(GROUP(1) * 16 + y + j) * n + GROUP(0) * 16 + x];
    SYNC();
    for (uint j = 0; j < 16; j += 4) out[(GROUP(0) * 16 + y + j) * n + GROUP(1) * 16 + x] = tile[x][y + j];
}
