// With access to the floating-point environment, arithmetic follows the rounding mode and raises just its exceptions.
#include <fenv.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>
#pragma STDC FENV_ACCESS ON

#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))
#define RAISES(expression, flags) \
    (feclearexcept(FE_ALL_EXCEPT), (void)(expression), CHECK(fetestexcept(FE_ALL_EXCEPT) == (flags)))

typedef float Three __attribute__((ext_vector_type(3)));

__attribute__((noinline)) static void round_both_ways(double a, double b, unsigned long long large) {
    fesetround(FE_DOWNWARD);
    double low = a / b, constant_low = 1.0 / 10, converted_low = large;
    CHECK(!signbit((double)(large & 0x100 ? 0 : large)));
    fesetround(FE_UPWARD);
    double high = a / b, constant_high = 1.0 / 10, converted_high = large;
    CHECK(rint(a / b) == 1);
    fesetround(FE_TONEAREST);
    CHECK(nextafter(low, 1) == high && nextafter(constant_low, 1) == constant_high);
    CHECK(nextafter(converted_low, INFINITY) == converted_high);
}

__attribute__((noinline)) static void raise_exceptions(double one, double zero, double nan, Three lanes) {
    RAISES(one / zero, FE_DIVBYZERO);
    RAISES(zero / zero, FE_INVALID);
    RAISES(one / 3, FE_INEXACT);
    RAISES(sqrt(-one), FE_INVALID);
    RAISES(nan == one, 0);
    RAISES(isless(nan, one), 0);
    RAISES(nan < one, FE_INVALID);
    RAISES(zero < one, 0);
    RAISES((unsigned long long)one, 0);
    RAISES(CHECK((unsigned long long)(one * 0x1.8p63) == 3ull << 62), 0);
    RAISES(CHECK((unsigned)(one * 0x1.8p31) == 3u << 30), 0);
    RAISES((int)(one * 0x1p40), FE_INVALID);
    RAISES((float)(one * DBL_MAX), FE_OVERFLOW | FE_INEXACT);
    RAISES(CHECK((lanes / lanes).z == 1), 0);
    RAISES((long double)one / zero, FE_DIVBYZERO);
}

int main(void) {
    volatile double one = 1;
    volatile unsigned long long large = ~0ull - 5;
    round_both_ways(one, one * 3, large);
    raise_exceptions(one, one - 1, NAN * one, (Three){1, 2, 3} * (float)one);
    return 0;
}
