// Counts in local memory, which are then added to global ones.
// launch: 128 by 64
#include "kernel.h"

KERNEL {
    local uint bins[64];
    uint lane = ITEM(0);
    bins[lane] = 0;
    SYNC();
    for (uint i = GROUP(0) * 64 + lane; i < n * 20; i += 128) __atomic_fetch_add(&bins[in[i] >> 26], 1, __ATOMIC_RELAXED);
    SYNC();
    if (bins[lane]) __atomic_fetch_add(&out[lane], bins[lane], __ATOMIC_RELAXED);
}
