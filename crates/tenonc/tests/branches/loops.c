/* Loops that count down. Each prints a number that depends on every trip. */
#include <stdio.h>

#define APART __attribute__((noinline))
static volatile long seed = 37;
static long cells[64];

APART long mix(long x) { return x * 3 + seed; }

APART long count_plain(long n) {
    long sum = 0;
    do sum = sum * 5 + seed; while (--n);
    return sum;
}

APART long count_word(int n) {
    long sum = 0;
    do sum = sum * 5 + seed; while (--n);
    return sum;
}

APART long count_up(long n) {
    long sum = 1;
    for (long i = 0; i < n; i++) sum = sum * 7 + seed;
    return sum;
}

APART long count_used(long n) {
    long sum = 0;
    do sum = (sum << (seed & 3)) + n; while (--n);
    return sum;
}

/* The counter lives through calls, among more values than there are saved registers. */
APART long count_crowded(long n) {
    long a = 1, b = 2, c = 3, d = 4, e = 5, f = 6, g = 7, h = 8;
    do {
        a += mix(h), b ^= mix(a), c += mix(b), d ^= mix(c), e += mix(d), f ^= mix(e), g += mix(f), h ^= mix(g);
        a += b * c, d += e * f, g += h * a;
    } while (--n);
    return a + b + c + d + e + f + g + h;
}

APART long count_nested(long rows, long columns) {
    long sum = 0;
    do {
        long n = columns;
        do cells[seed & 63] = sum += seed ^ rows; while (--n);
    } while (--rows);
    return sum;
}

/* Both edges use the result. */
APART long count_once(long n) {
    if (--n != 0) return mix(n) + n;
    return mix(seed) + 1;
}

int main(void) {
    for (long n = 1; n < seed; n += 5)
        printf("%ld %ld %ld %ld %ld %ld %ld\n", count_plain(n), count_word(n), count_up(n), count_used(n),
               count_crowded(n), count_nested(n, n + 1), count_once(n));
    return 0;
}
