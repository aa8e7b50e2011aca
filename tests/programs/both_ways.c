// Calls in both directions between our code and clang's, with more arguments of each shape than there are registers.
// partner flags: -DPARTNER
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#ifdef PARTNER
#define OWN(name) theirs_##name
#define OTHER(name) ours_##name
#else
#define OWN(name) ours_##name
#define OTHER(name) theirs_##name
#endif

// None has padding.
typedef struct { char v[3]; } Bytes3;
typedef struct { char v[12]; } Bytes12;
typedef struct { long long a, b; } Words2;
typedef struct { long long v[5]; } Words5;
typedef struct { float f; int i; } Mixed;
typedef struct { float v[3]; } Floats3;
typedef struct { double a, b; } Doubles2;
typedef struct { double v[4]; } Doubles4;
typedef _Complex float Complex;
#define PLAIN(X) X(char) X(short) X(int) X(float) X(double) X(Bytes3) X(Bytes12) X(Words2) X(Words5) X(Mixed) X(Floats3) \
    X(Doubles2) X(Doubles4) X(Complex)

#if defined __aarch64__ || defined __x86_64__
typedef __int128 Huge;
typedef __attribute__((vector_size(8))) short Half;
typedef __attribute__((vector_size(8))) long long Lone;
typedef __attribute__((vector_size(16))) float Whole;
typedef struct { Half v[3]; } Halves;
typedef struct { Whole v[2]; } Wholes;
typedef struct { Huge v; } Boxed;
#define WIDE(X) X(Huge) X(Half) X(Lone) X(Whole) X(Halves) X(Wholes) X(Boxed)
#else
#define WIDE(X)
#endif

#ifdef __aarch64__
typedef long double Quad;
typedef _Float16 Small;
typedef struct { Quad a, b; } Quads;
typedef struct { Small v[3]; } Smalls;
typedef struct { _Alignas(16) double a; double b; } Aligned;
#define SPECIAL(X) X(Quad) X(Small) X(Quads) X(Smalls) X(Aligned)
#else
#define SPECIAL(X)
#endif

// Through an ellipsis, clang's code for SPARC V9 misplaces a structure's floats.
#if defined __sparc__ && defined __arch64__
#define HAS_ORACLE(T) _Generic((T){0}, float: 0, Mixed: 0, Floats3: 0, Complex: 0, default: 1)
#else
#define HAS_ORACLE(T) 1
#endif

// No byte is large enough to make a NaN.
static void fill(void *values, size_t size) {
    for (size_t i = 0; i < size; i++) ((char *)values)[i] = 1 + i * 7 % 101;
}

extern int failures;
static void expect(int holds, const char *shape) {
    if (!holds) failures++, printf("%s is passed wrongly\n", shape);
}

#define PARAMETERS(T) signed char p, T a, T b, float q, T c, long r, T d, T e, double s, T f, T g, T h, short t, T i
#define ARGUMENTS(v) -5, v[0], v[1], 1.5f, v[2], 77l, v[3], v[4], 2.25, v[5], v[6], v[7], -300, v[8]
#define DEFINE(T) \
    T OTHER(T)(PARAMETERS(T)); \
    void OTHER(T##_variadic)(int count, ...); \
    T OWN(T)(PARAMETERS(T)) { \
        T wanted[9], given[] = {a, b, c, d, e, f, g, h, i}; \
        fill(wanted, sizeof wanted); \
        expect(!memcmp(wanted, given, sizeof given) && p == -5 && q == 1.5f && r == 77 && s == 2.25 && t == -300, #T); \
        return h; \
    } \
    void OWN(T##_variadic)(int count, ...) { \
        struct { T v; } wanted[9], given[9]; \
        va_list list; \
        va_start(list, count); \
        for (int k = 0; k < count; k++) given[k] = va_arg(list, __typeof__(given[0])), expect(va_arg(list, double) == k, #T); \
        va_end(list); \
        fill(wanted, sizeof wanted); \
        expect(!memcmp(wanted, given, count * sizeof given[0]), #T " through an ellipsis"); \
    } \
    static void call_##T(void) { \
        T v[9]; \
        struct { T v; } w[9]; \
        fill(v, sizeof v), fill(w, sizeof w); \
        T result = OTHER(T)(ARGUMENTS(v)); \
        expect(!memcmp(&result, &v[7], sizeof result), #T " as a result"); \
        if (HAS_ORACLE(T)) OTHER(T##_variadic)(7, w[0], 0.0, w[1], 1.0, w[2], 2.0, w[3], 3.0, w[4], 4.0, w[5], 5.0, w[6], 6.0); \
    }
#define CALL(T) call_##T();
PLAIN(DEFINE) WIDE(DEFINE) SPECIAL(DEFINE)

// A convention may preserve only part of a register.
typedef __attribute__((vector_size(16))) int Kept;
void OTHER(disturb)(void);
void OWN(disturb)(void) {
#ifdef __aarch64__
    __asm__ volatile("movi v8.16b, 1; movi v9.16b, 1; movi v15.16b, 1" ::: "v8", "v9", "v15");
#endif
}

static volatile Kept vector = {1, 2, 3, 4};
static volatile double scalar = 0.5;

void OTHER(calls)(void);
void OWN(calls)(void) {
    PLAIN(CALL) WIDE(CALL) SPECIAL(CALL)
    Kept first = vector, second = vector;
    double third = scalar;
    OTHER(disturb)();
    vector = first + second - first, scalar = third;
    expect(vector[3] == 4 && scalar == 0.5, "a value that outlives a call");
}

#ifndef PARTNER
int failures;
int main(void) {
    ours_calls(), theirs_calls();
    return failures != 0;
}
#endif
