// Five points, with the border left as it is.
// launch: 32,8 by 16,4
#include "kernel.h"

KERNEL {
    int x = ID(0), y = ID(1), width = n - 7, i = y * width + x;
    if (x >= width) return;
    float value = small(in[i]);
    if (x > 0 && y > 0 && x < width - 1 && y < 7)
        value = value * 0.5f + (small(in[i - 1]) + small(in[i + 1]) + small(in[i - width]) + small(in[i + width])) * 0.125f;
    out[i] = as_uint(value);
}
