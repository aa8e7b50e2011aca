// Pointers that may be to any memory, and variables of the program.
// launch: 64 by 64
#include "../kernel.h"

// clang flags: -cl-std=CL2.0
constant ushort primes[8] = {2, 3, 5, 7, 11, 13, 17, 19};
global uint offsets[4] = {100, 200, 300, 400};

CALLED uint bump(uint *word, uint step) { return word ? *word += step : 5; }

KERNEL {
    local uint shared[64];
    uint i = ITEM(0), own = in[i];
    shared[i] = i * n;
    out[64 + i] = 9;
    uint *places[4] = {&own, &shared[i], &out[64 + i], 0};
    uint result = bump(places[i & 3], primes[own & 7] + primes[n & 7] + offsets[i & 3]);
    constant ushort *prime = primes;
    for (uint k = own & 3; k > 0; k--) result += *prime, prime = k & 1 ? &primes[5] : prime + 1;
    __builtin_memmove(&out[128 + 4 * i], &shared[i], (own >> 2 & 3) + 1);
    SYNC();
    out[i] = result + own + shared[63 - i];
}
