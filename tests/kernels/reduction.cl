// A sum over a strided loop, and then over a tree.
// launch: 256 by 128
#include "kernel.h"

KERNEL {
    local uint partial[128];
    uint lane = ITEM(0), sum = 0;
    for (uint i = ID(0); i < n * 30; i += GRID(0)) sum += in[i];
    partial[lane] = sum;
    for (uint stride = SIZE(0) / 2; stride > 0; stride /= 2) {
        SYNC();
        if (lane < stride) partial[lane] += partial[lane + stride];
    }
    if (lane == 0) out[GROUP(0)] = partial[0];
}
