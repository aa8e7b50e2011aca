// Conversions between floating point and integers that are wider than the runtime library's.
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))

typedef _BitInt(300) Signed;
typedef unsigned _BitInt(300) Unsigned;

static volatile int hidden;
static Signed power(int exponent) { return (Signed)1 << (exponent + hidden); }

// `last` is the weight of the last bit of a number that begins with 2 to the power of `top`.
#define TRY(Float, precision, top)                                                        \
    do {                                                                                  \
        Signed base = power(top), last = power(top + 1 - precision), half = last / 2;     \
        Float exact = (Float)base, above = (Float)(base + last);                          \
        Float doubled = 1;                                                                \
        for (int step = 0; step < top; step++) doubled += doubled;                        \
        CHECK(exact == doubled && above > exact);                                         \
        CHECK((Signed)exact == base && (Signed)-above == -base - last);                   \
        CHECK((Unsigned)above == (Unsigned)(base + last));                                \
        CHECK((Float)(base + half) == exact && (Float)(base + half + 1) == above);        \
        CHECK((Float)(-base - half - 1) == -above && (Float)(Unsigned)base == exact);     \
        CHECK((Float)(power(3) - 3) == 5 && (Float)(power(0) - 1) == 0);                  \
        CHECK((Signed)((Float)hidden - (Float)7.75) == -7);                               \
        CHECK((Signed)((Float)hidden + (Float)0.75) == 0 && (Signed)(Float)hidden == 0);  \
    } while (0)

int main(void) {
    TRY(_Float16, 11, 14);
    TRY(float, 24, 100);
    TRY(double, 53, 60);
    TRY(double, 53, 290);
    TRY(long double, 64, 290);
    TRY(__float128, 113, 290);
    CHECK((float)power(290) == __builtin_inff() && (float)-power(128) == -__builtin_inff());
    CHECK((double)(Unsigned)(power(0) - 2) == 0x1p300);
    return 0;
}
