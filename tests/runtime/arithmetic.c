/* The routines that a code generator calls by itself. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

/* ---- Integer routines, under libgcc's names ---- */

/* Hexagon prefixes the name of most routines: __udivdi3 is __hexagon_udivdi3. */
#ifdef __hexagon__
#define ROUTINE(name) __hexagon_##name
#else
#define ROUTINE(name) __##name
#endif

typedef struct { uint64_t quotient, remainder; } Division;

static Division divide(uint64_t n, uint64_t d) {
    Division r = {0, n};
    uint64_t bit = 1;
    if (!d) abort();
    while (d < n && !(d >> 63)) d <<= 1, bit <<= 1;
    for (; bit; d >>= 1, bit >>= 1)
        if (r.remainder >= d) r.remainder -= d, r.quotient |= bit;
    return r;
}

static uint64_t negate_if(int negate, uint64_t v) { return negate ? -v : v; }
static uint64_t magnitude(int64_t v) { return negate_if(v < 0, v); }

#define DIVISION(mode, Signed, Unsigned)                                                       \
    Unsigned ROUTINE(udiv##mode##3)(Unsigned a, Unsigned b) { return divide(a, b).quotient; }  \
    Unsigned ROUTINE(umod##mode##3)(Unsigned a, Unsigned b) { return divide(a, b).remainder; } \
    Signed ROUTINE(div##mode##3)(Signed a, Signed b) {                                         \
        return negate_if((a < 0) != (b < 0), divide(magnitude(a), magnitude(b)).quotient);     \
    }                                                                                          \
    Signed ROUTINE(mod##mode##3)(Signed a, Signed b) {                                         \
        return negate_if(a < 0, divide(magnitude(a), magnitude(b)).remainder);                 \
    }
DIVISION(si, int32_t, uint32_t)
DIVISION(di, int64_t, uint64_t)

/* Written on 32-bit halves: on SPARC a variable 64-bit shift is a call to one of these. */
static uint64_t join(uint32_t high, uint32_t low) { return (uint64_t)high << 32 | low; }

uint64_t __ashldi3(uint64_t a, int n) {
    uint32_t high = a >> 32, low = a;
    return n >= 32 ? join(low << (n - 32), 0) : join(high << n | low >> 1 >> (31 - n), low << n);
}

uint64_t __lshrdi3(uint64_t a, int n) {
    uint32_t high = a >> 32, low = a;
    return n >= 32 ? high >> (n - 32) : join(high >> n, low >> n | high << 1 << (31 - n));
}

int64_t __ashrdi3(int64_t a, int n) { return a < 0 ? ~__lshrdi3(~a, n) : __lshrdi3(a, n); }

/* ---- Software floating point: IEEE 754, rounding to nearest even, no exception flags ----
 * Both formats are unpacked to one form, so that each operation is written once. */

typedef struct { int fraction_bits, exponent_bits; } Format;
static const Format binary32 = {23, 8}, binary64 = {52, 11};

/* A FINITE value is significand * 2^exponent, with bit 62 of the significand its top bit. */
typedef enum { ZERO, FINITE, INFINITE, NOT_A_NUMBER } Kind;
typedef struct { Kind kind; int negative, exponent; uint64_t significand; } Real;

/* Shifts right, leaving bit 0 set if a set bit was lost, which is all that rounding needs. */
static uint64_t shift_sticky(uint64_t v, int n) {
    return n >= 64 ? v != 0 : v >> n | (v >> n << n != v);
}

static Real normalize(int negative, uint64_t significand, int exponent) {
    if (!significand) return (Real){ZERO, negative, 0, 0};
    if (significand >> 63) significand = shift_sticky(significand, 1), exponent++;
    while (!(significand >> 62)) significand <<= 1, exponent--;
    return (Real){FINITE, negative, exponent, significand};
}

static Real special(Kind kind, int negative) {
    return (Real){kind, kind != NOT_A_NUMBER && negative, 0, 0};
}

static Real unpack(Format f, uint64_t bits) {
    uint64_t one = 1ull << f.fraction_bits, fraction = bits & (one - 1);
    int max = (1 << f.exponent_bits) - 1, biased = bits >> f.fraction_bits & max;
    int negative = bits >> (f.fraction_bits + f.exponent_bits);
    if (biased == max) return special(fraction ? NOT_A_NUMBER : INFINITE, negative);
    return normalize(negative, biased ? one | fraction : fraction,
                     (biased ? biased : 1) - max / 2 - f.fraction_bits);
}

static uint64_t pack(Format f, Real r) {
    int max = (1 << f.exponent_bits) - 1, biased = r.exponent + 62 + max / 2;
    uint64_t sign = (uint64_t)r.negative << (f.fraction_bits + f.exponent_bits);
    uint64_t infinity = (uint64_t)max << f.fraction_bits;
    if (r.kind == ZERO) return sign;
    if (r.kind == NOT_A_NUMBER) return infinity | 1ull << (f.fraction_bits - 1);
    if (r.kind == INFINITE || biased >= max) return sign | infinity;
    int drop = 62 - f.fraction_bits;
    if (biased < 1) drop += 1 - biased, biased = 1;
    uint64_t v = shift_sticky(r.significand, drop - 2);
    v = (v + 1 + (v >> 2 & 1)) >> 2;
    /* The implicit bit, and any carry from rounding, add into the exponent. */
    return sign | (((uint64_t)(biased - 1) << f.fraction_bits) + v);
}

static int is_smaller(Real a, Real b) {
    if (a.kind != b.kind) return a.kind < b.kind;
    return a.exponent != b.exponent ? a.exponent < b.exponent : a.significand < b.significand;
}

static Real real_add(Real a, Real b) {
    if (is_smaller(a, b)) return real_add(b, a);
    if (b.kind == INFINITE && a.negative != b.negative) return special(NOT_A_NUMBER, 0);
    if (a.kind == ZERO) return special(ZERO, a.negative && b.negative);
    if (a.kind != FINITE || b.kind == ZERO) return a;
    uint64_t v = shift_sticky(b.significand, a.exponent - b.exponent);
    v = a.negative == b.negative ? a.significand + v : a.significand - v;
    return normalize(v && a.negative, v, a.exponent);
}

static Real real_sub(Real a, Real b) {
    b.negative = !b.negative;
    return real_add(a, b);
}

static Real real_mul(Real a, Real b) {
    if (a.kind < b.kind) return real_mul(b, a);
    int negative = a.negative != b.negative;
    if (a.kind == INFINITE && b.kind == ZERO) return special(NOT_A_NUMBER, 0);
    if (a.kind != FINITE) return special(a.kind, negative);
    uint64_t a0 = (uint32_t)a.significand, a1 = a.significand >> 32;
    uint64_t b0 = (uint32_t)b.significand, b1 = b.significand >> 32;
    uint64_t middle = a0 * b1 + a1 * b0 + (a0 * b0 >> 32);
    int inexact = (uint32_t)middle || (uint32_t)(a0 * b0);
    return normalize(negative, (a1 * b1 + (middle >> 32)) | inexact, a.exponent + b.exponent + 64);
}

static Real real_div(Real a, Real b) {
    int negative = a.negative != b.negative;
    if (a.kind == NOT_A_NUMBER || b.kind == NOT_A_NUMBER || (a.kind == b.kind && a.kind != FINITE))
        return special(NOT_A_NUMBER, 0);
    if (a.kind != b.kind) return special(a.kind < b.kind ? ZERO : INFINITE, negative);
    uint64_t quotient = 0, rest = a.significand;
    for (int i = 0; i < 63; i++, rest <<= 1) {
        quotient <<= 1;
        if (rest >= b.significand) rest -= b.significand, quotient++;
    }
    return normalize(negative, quotient | (rest != 0), a.exponent - b.exponent - 62);
}

/* The sign of a - b, or `unordered` if either is a NaN. */
static int compare(Real a, Real b, int unordered) {
    if (a.kind == NOT_A_NUMBER || b.kind == NOT_A_NUMBER) return unordered;
    Real d = real_sub(a, b);
    return d.kind == ZERO || d.kind == NOT_A_NUMBER ? 0 : d.negative ? -1 : 1;
}

static Real from_signed(int64_t v) { return normalize(v < 0, magnitude(v), 0); }
static Real from_unsigned(uint64_t v) { return normalize(0, v, 0); }

static uint64_t to_integer(Real r) {
    if (r.exponent < -62 || r.exponent > 1) return 0;
    return negate_if(r.negative,
                     r.exponent < 0 ? r.significand >> -r.exponent : r.significand << r.exponent);
}

#define ARITHMETIC(op, m, T) \
    T ROUTINE(op##m##3)(T a, T b) { return to_##m(real_##op(from_##m(a), from_##m(b))); }
#define COMPARISON(op, m, T, unordered) \
    int __##op##m##2(T a, T b) { return compare(from_##m(a), from_##m(b), unordered); }
#define CONVERSIONS(i, Signed, Unsigned, m, T)                         \
    T __float##i##m(Signed v) { return to_##m(from_signed(v)); }       \
    T __floatun##i##m(Unsigned v) { return to_##m(from_unsigned(v)); } \
    Signed __fix##m##i(T v) { return to_integer(from_##m(v)); }        \
    Unsigned __fixuns##m##i(T v) { return to_integer(from_##m(v)); }
#define FLOATING_POINT(m, T, Bits, format)                                                    \
    typedef union { T value; Bits bits; } Pun_##m;                                            \
    static Real from_##m(T v) { return unpack(format, (Pun_##m){.value = v}.bits); }          \
    static T to_##m(Real r) { return (Pun_##m){.bits = pack(format, r)}.value; }              \
    ARITHMETIC(add, m, T) ARITHMETIC(sub, m, T) ARITHMETIC(mul, m, T) ARITHMETIC(div, m, T)   \
    COMPARISON(eq, m, T, 1) COMPARISON(lt, m, T, 1) COMPARISON(gt, m, T, -1)                  \
    COMPARISON(ne, m, T, 1) COMPARISON(le, m, T, 1) COMPARISON(ge, m, T, -1)                  \
    int __unord##m##2(T a, T b) { return compare(from_##m(a), from_##m(b), 2) == 2; }         \
    CONVERSIONS(si, int32_t, uint32_t, m, T) CONVERSIONS(di, int64_t, uint64_t, m, T)
FLOATING_POINT(sf, float, uint32_t, binary32)
FLOATING_POINT(df, double, uint64_t, binary64)

double __extendsfdf2(float v) { return to_df(from_sf(v)); }
float __truncdfsf2(double v) { return to_sf(from_df(v)); }

#ifdef __hexagon__
void *__hexagon_memcpy_likely_aligned_min32bytes_mult8bytes(void *dst, const void *src, size_t n) {
    return memcpy(dst, src, n);
}
#endif

#if defined(__sparc__) && defined(__arch64__)
/* V9 has no instruction for the high half of a product. */
unsigned __int128 __multi3(unsigned __int128 a, unsigned __int128 b) {
    unsigned __int128 product = 0;
    for (; b; a <<= 1, b >>= 1)
        if (b & 1) product += a;
    return product;
}
#endif
