// Calls from divergent code, one of them within another.
// launch: 64 by 64
#include "kernel.h"

CALLED uint gcd(uint a, uint b) {
    while (b) {
        uint rest = a % b;
        a = b, b = rest;
    }
    return a;
}

CALLED uint mixed(global const uint *words, uint k) { return gcd(words[0] >> 22, k) * 3 + gcd(words[64] >> 20, 360) + k; }

KERNEL {
    uint i = ITEM(0), x = in[i];
    out[i] = x & 4 ? mixed(in + 128 + i, x >> 24) + x : gcd(x >> 16, n * 6);
}
