// Floating-point operations and conversions.
// launch: 32 by 32
#include "../kernel.h"

#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#define OPERATIONS(T, U, x, y) do { \
    T a = x, b = y; \
    T r[] = {a + b, a - b, -a * b, a / b, __builtin_elementwise_sqrt(__builtin_elementwise_abs(a)), __builtin_elementwise_fma(a, -b, a), \
        __builtin_elementwise_min(a, b), __builtin_elementwise_max(a, b), __builtin_elementwise_floor(a), __builtin_elementwise_ceil(a), \
        __builtin_elementwise_trunc(a), __builtin_elementwise_round(a), __builtin_elementwise_rint(b), \
        __builtin_elementwise_copysign(a, b), a < b ? a * 3 : -b, (int)a, (uint)(a * a), (long)(a * b * 1024), (ulong)(b * b * 4096), \
        (long)word * 77777777, (ulong)word << 31 | word, __builtin_isnan(a / (b - b)), __builtin_isinf(a / (b - b)), (float)(a * (T)1.1)}; \
    _Pragma("unroll") for (int k = 0; k < 24; k++) *to = as_##U(r[k]), to += 32; \
} while (0)

KERNEL {
    uint i = ITEM(0), word = in[i];
    global ulong *to = (global ulong *)out + i;
    OPERATIONS(float, uint, small(word) * 1.3f, small(in[i + 32]) + 0.3f);
    OPERATIONS(double, ulong, small(word) * 1.3, small(in[n]) + 0.3);
    *to = as_uint(__builtin_ldexpf(small(word), i - 140)) + as_ulong(__builtin_ldexp(small(word), i * 9));
    __int128 wide = (__int128)(small(word) * 1e30f) + word;
    to[32] = as_ulong((double)wide) + as_uint((float)(unsigned __int128)(wide >> 3 & ~((__int128)1 << 127)));
}
