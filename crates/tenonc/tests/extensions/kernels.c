// Loops of every kind that hardware may count, at the edges of their ranges, and work for packets and predicates.
int putchar(int);

#define KERNEL __attribute__((noinline))
#define OPAQUE(x) ({ volatile __typeof__(x) hidden = (x); hidden; })

static void print(unsigned x) {
    for (int shift = 28; shift >= 0; shift -= 4) putchar("0123456789abcdef"[x >> shift & 15]);
    putchar('\n');
}

KERNEL int dot(const int *a, const int *b, int n) {
    int sum = 0;
    for (int i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

KERNEL void blur(int *to, const int *from, int rows, int columns) {
    for (int i = 0; i < rows; i++)
        for (int j = 0; j < columns; j++) to[i] = to[i] * 3 + from[i + j];
}

KERNEL void clip(int *p, int n, int most) {
    for (int i = 0; i < n; i++)
        if (p[i] > most) p[i] = most;
}

KERNEL void fill(int *p, int *end, int x) {
    while (p != end) *p++ = x ^= 0x55 * x;
}

KERNEL int length(const unsigned char *const *node) {
    int n = 0;
    for (const unsigned char *p = *node; *p; p += 2) n = n * 3 + 1;
    return n;
}

KERNEL void scale(int *to, int a, int b) { *to = a ^ b; }
KERNEL void tally(int *counts, int n) { counts[3] += n; }

// Each store has a predicated form of its own width.
KERNEL void mark(int n, int *word, short *half) {
    if (n > 0) *word = 21;
    if (n & 1) *half = -3;
}

// A narrow comparison must not see the upper bits of a new value.
KERNEL int narrow(int a, int b, volatile int *p) {
    if ((unsigned char)(a + b) == 5) return *p + *p + *p + *p + *p;
    return *p * 7 + *p + *p + *p + *p;
}

#define LOOP(name, T, header) \
    KERNEL unsigned name(T from, T to) { \
        unsigned hash = 1; \
        T i = from; \
        header hash = hash * 31 + i; \
        return hash ^ i; \
    }

LOOP(up, int, for (; i < to; i++))
LOOP(up_unsigned, unsigned, for (; i < to; i++))
LOOP(up_by_4, int, for (; i < to; i += 4))
LOOP(up_by_3, int, for (i = 2; i < 40; i += 3))
LOOP(down, int, for (; i > to; i--))
LOOP(down_by_8, int, for (; i > to; i -= 8))
LOOP(down_to_2, unsigned, for (; i > 2; i -= 2))
LOOP(until, unsigned, for (; i != to; i++))
LOOP(until_by_4, unsigned, for (i &= -4; i != (to & -4); i += 4))
LOOP(after, int, while (i-- > -3))

KERNEL unsigned at_least_once(int i, int to) {
    unsigned hash = 1;
    do hash = hash * 31 + i;
    while (++i < to);
    return hash;
}

// With 0 it may go all the way round, which no counter holds.
KERNEL int search(const int *p, unsigned n) {
    do {
        if (*p == 0) break;
        p++;
    } while (--n);
    return n;
}

int main(void) {
    int a[24], b[24];
    for (int i = 0; i < 24; i++) a[i] = OPAQUE(i) * 7 - 50, b[i] = 11 - OPAQUE(i);
    for (int n = -1; n < 4; n++) {
        print(dot(a, b, n * 5));
        blur(b, a, n + 1, n * 3);
        short half = 0x1234;
        mark(n, a + n + 1, &half), print(half);
        clip(a, n * 7, 60 - n);
        print(narrow(OPAQUE(256), n + 3, a) + narrow(n, 3, a));
    }
    const unsigned char *text = (const unsigned char *)"a string\0";
    scale(a, OPAQUE(5), b[2]), tally(a, length(OPAQUE(&text)));
    fill(b + 12, b + OPAQUE(19), a[5]);
    b[9] = 0;
    print(dot(a, b, 24)), print(search(b, OPAQUE(0))), print(search(b, OPAQUE(4))), print(search(b, OPAQUE(20)));
    static const int starts[] = {0, -5, 0x7fffffe0, -0x7fffffe0};
    for (int s = 0; s < 4; s++)
        for (int distance = -9; distance < 18; distance += OPAQUE(1)) {
            int from = starts[s], to = from + distance;
            unsigned low = distance < 0 ? to : from, high = distance < 0 ? from : to;
            unsigned hash = up(from, to) + 3 * up_by_4(from, to) + 5 * down(to, from) + 7 * down_by_8(to, from);
            hash += 9 * up_by_3(from, to) + 11 * down_to_2(distance + 9, 0) + 13 * until(low, high);
            hash += 15 * until_by_4(low, high) + 17 * after(distance, 0) + 19 * at_least_once(from, to);
            print(hash + (low <= high ? up_unsigned(low, high) : 0));
        }
}
