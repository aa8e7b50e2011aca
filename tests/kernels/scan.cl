// The lengths of Collatz sequences, and their sums within each group.
// launch: 128 by 64
#include "kernel.h"

KERNEL {
    local uint shared[64];
    uint lane = ITEM(0), i = GROUP(0) * 64 + lane, steps = 0;
    for (uint x = in[i] % 32 + 1; x != 1; steps++) x = x & 1 ? 3 * x + 1 : x / 2;
    shared[lane] = steps;
    for (uint distance = 1; distance < 64; distance *= 2) {
        SYNC();
        uint left = lane >= distance ? shared[lane - distance] : 0;
        SYNC();
        shared[lane] += left;
    }
    SYNC();
    out[i] = shared[63 - lane];
}
