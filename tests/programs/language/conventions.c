// `preserve_most` keeps the caller's registers, and `preserve_none` has more for arguments and keeps none.
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))
#define OPAQUE __attribute__((noinline))

struct Large { long words[5]; };
static volatile long seed = 1;
static char text[64] = "some text";

#define MOST __attribute__((preserve_most)) OPAQUE
MOST void rarely(int length) { memmove(text + 20, text, length); }
MOST long measure(const char *string, long more) { return strlen(string) + more; }
MOST struct Large large(long last) { return (struct Large){{0, 0, 0, 0, last + strlen(text)}}; }

#define NONE __attribute__((preserve_none)) OPAQUE
#define PARAMETERS const unsigned char *code, long a, long b, long c, long d, long e, long f, long g, double x
typedef __attribute__((preserve_none)) long Handler(PARAMETERS);
static Handler *const handlers[3];
#define NEXT(...) __attribute__((musttail)) return handlers[code[1]](code + 1, __VA_ARGS__)
NONE static long stop(PARAMETERS) { return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + (long)x; }
NONE static long rotate(PARAMETERS) { NEXT(b, c, d, e, f, g, a, x + 1); }
NONE static long work(PARAMETERS) { NEXT(a + strlen(text), b, c, d, e, f, g, x); }
static Handler *const handlers[3] = {stop, rotate, work};

#define EIGHT(p) long p##0, long p##1, long p##2, long p##3, long p##4, long p##5, long p##6, long p##7
NONE long many(EIGHT(a), EIGHT(b), float x, EIGHT(c), int last) { return a0 + a7 + b3 + b4 + c0 + c7 + x + last; }

OPAQUE static void crowded(void) {
    long a = seed, b = seed + 1, c = seed + 2, d = seed + 3, e = seed + 4, f = seed + 5, g = seed + 6, h = seed + 7;
    long i = seed + 8, j = seed + 9, k = seed + 10, l = seed + 11;
    double x = seed;
    rarely(a + 8);
    CHECK(measure(text + 20, b) == 11 && large(c).words[4] == 12);
    CHECK(work((const unsigned char[]){2, 1, 1, 2, 0}, a, b, c, d, e, f, g, x) == 12 + 8 + 15 + 24 + 35 + 60 + 14 + 3);
    CHECK(many(a, 0, 0, 0, 0, 0, 0, b, 0, 0, 0, c, d, 0, 0, 0, x, e, 0, 0, 0, 0, 0, 0, f, g) == 29);
    CHECK(a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + 8 * h + 9 * i + 10 * j + 11 * k + 12 * l + x == 651);
}

int main(void) {
    __builtin_unwind_init();
    crowded();
    __builtin___clear_cache(text, text + 1);
    return 0;
}
