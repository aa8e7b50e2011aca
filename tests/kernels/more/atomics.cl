// Atomic operations whose results do not depend on their order.
// launch: 128 by 64
#include "../kernel.h"

KERNEL {
    local uint words[8];
    local ulong longs[2];
    local float sum;
    uint lane = ITEM(0), x = in[ID(0)];
    if (lane < 8) words[lane] = lane == 2 ? -1 : 0;
    if (lane < 2) longs[lane] = 0, sum = 0;
    SYNC();
    __atomic_fetch_max((local int *)&words[x & 1], (int)x, __ATOMIC_RELAXED);
    __atomic_fetch_and(&words[2], x | 0x0f0f0f0f, __ATOMIC_ACQ_REL);
    __atomic_fetch_xor(&words[3 + (x & 1)], x, __ATOMIC_SEQ_CST);
    __atomic_fetch_add(&longs[lane & 1], (ulong)x << 8, __ATOMIC_RELAXED);
    __atomic_fetch_add(&sum, (float)(x & 15), __ATOMIC_RELAXED);
    out[128 + GROUP(0) * 64 + __atomic_fetch_add(&words[5], 1, __ATOMIC_RELAXED)] = n;
    SYNC();
    if (lane < 8) out[16 + GROUP(0) * 8 + lane] = words[lane] + (longs[lane & 1] >> 16) + (uint)sum;

    __atomic_fetch_min((global int *)&out[x & 1], (int)x, __ATOMIC_SEQ_CST);
    __atomic_fetch_sub((global ulong *)&out[2], x, __ATOMIC_RELEASE);
    __atomic_fetch_or(&out[4], 1 << (x & 15), __ATOMIC_ACQUIRE);
    __atomic_fetch_add((global float *)&out[64 + (x & 7)], 0.5f, __ATOMIC_RELAXED);
    __atomic_fetch_add((global uchar *)&out[80] + (x & 15), 3, __ATOMIC_RELAXED);
    global uint *product = &out[96 + (x & 15)];
    uint old = __atomic_load_n(product, __ATOMIC_ACQUIRE);
    while (!__atomic_compare_exchange_n(product, &old, (old + 1) * (x | 1) - 1, false, __ATOMIC_SEQ_CST, __ATOMIC_RELAXED)) {}
    __atomic_store_n(&out[512 + ID(0)], __atomic_exchange_n(&out[768 + ID(0)], x, __ATOMIC_RELAXED) + 1, __ATOMIC_RELEASE);
}
