// Switches, truth values that outlive loops, and a loop with two entries.
// launch: 96 by 96
#include "../kernel.h"

KERNEL {
    uint i = ITEM(0), x = in[i], y = n, last = 0;
    bool found = false;
    for (uint k = 0; k < 9; k++) {
        switch (in[i + k * 96] % 9) {
        case 0: y += x; break;
        case 1: y ^= in[k];
        case 2: y *= 7; break;
        case 4: out[96 + i] += k; continue;
        case 5: found = y & 1; break;
        case 7: if (in[k + 50] & 1) y -= in[y & 255]; else found = !found; break;
        default: y >>= 1;
        }
        last = k * n;
        if (y % 13 == 0) break;
    }
    if (x & 16) goto middle;
    do {
        y = y * 3 + in[y & 63];
    middle:
        out[192 + i] += y >> 5;
        y += 11;
    } while (y & 3 && ++x & 7);
    switch (n) {
    case 36: y += in[7]; break;
    case 37: out[288 + i] = last; break;
    case 40: return;
    }
    out[i] = found ? y : last;
}
