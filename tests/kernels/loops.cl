// Nested loops that lanes leave at different times, and in several ways.
// launch: 64 by 64
#include "kernel.h"

KERNEL {
    uint i = ITEM(0), x = in[i], total = 0;
    for (uint a = 0; a < (x & 7); a++) {
        uint y = in[64 + a * 64 + i];
        if ((y & 7) == 3) continue;
        for (uint b = 0; b < n; b++) {
            y = y * 1664525 + 1013904223;
            if (y >> 29 == 0) break;
            if (y >> 26 == 9) goto done;
            while (y & 0x300) y = (y >> 3) ^ a, total++;
            total += b ^ y;
        }
        if (total % 11 == 0) {
            out[64 + i] = a;
            return;
        }
    }
done:
    out[i] = total;
}
