// Integer operations at every width, on values that differ between lanes and on ones that do not.
// launch: 32 by 32
#include "../kernel.h"

#define OPERATIONS(T, U, x, y) do { \
    T a = x, b = y; U c = a, d = b, s = d % (8 * sizeof(T)); \
    ulong r[] = {(T)(a + b), (T)(c - d), (T)((ulong)c * d), a / (b >> 3 | 1), a % (b >> 3 | 1), c / (d >> s | 1), c % (d | 1), a / 7, c % 10, \
        (U)((ulong)c << s), c >> s, a >> s, a < b, c < d, a == b, a < b ? a : b, c > d ? c : d, a < 0 ? -(ulong)a : a, (U)~(c & d), \
        __builtin_popcountl(c), __builtin_clzl(c | 1), __builtin_ctzl(c | 1ul << 63), __builtin_elementwise_add_sat(a, b), \
        __builtin_elementwise_sub_sat(c, d), __builtin_mul_overflow(a, b, &a), __builtin_add_overflow(c, d, &c)}; \
    ulong h = 0; \
    _Pragma("unroll") for (int k = 0; k < 26; k++) h = (h << 7 | h >> 57) + r[k]; \
    *to = h, to += 32; \
} while (0)

static inline __attribute__((always_inline)) void all(global ulong *to, ulong x, ulong y) {
    OPERATIONS(char, uchar, x, y);
    OPERATIONS(short, ushort, x, y);
    OPERATIONS(int, uint, x, y);
    OPERATIONS(long, ulong, x, y);
    *to = __builtin_bswap64(x) ^ __builtin_bitreverse64(y) ^ __builtin_rotateleft32(x, y) ^ (ulong)((unsigned __int128)x * y >> 64);
}

KERNEL {
    global const ulong *longs = (global const ulong *)in;
    uint i = ITEM(0);
    all((global ulong *)out + i, longs[i], longs[i + 32] >> i);
    all((global ulong *)out + 256 + i, longs[n], longs[n + 1] >> 20);
}
