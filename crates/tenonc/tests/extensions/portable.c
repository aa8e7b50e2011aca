/* Loops, calls, tables and frames, for a target with no C library. It prints the same everywhere. */
int putchar(int character);
int puts(const char *text);

struct record { signed char tag; short level; long long total; const char *name; };

/* The second half lies where the low part of its address is negative. */
static unsigned char sieve[70000];
static struct record records[] = {{-3, 300, 1LL << 40, "first"}, {5, -7, -2, "second"}};

unsigned __mulsi3(unsigned a, unsigned b) {
    volatile unsigned product = 0;
    for (; b; a <<= 1, b >>= 1)
        if (b & 1) product += a;
    return product;
}

static void print(unsigned number) {
    for (int shift = 28; shift >= 0; shift -= 4) putchar("0123456789abcdef"[number >> shift & 15]);
    putchar('\n');
}

static unsigned fibonacci(unsigned n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
static unsigned twice(unsigned n) { return n + n; }
static unsigned (*volatile functions[])(unsigned) = {fibonacci, twice};

__attribute__((noinline)) long long many(int a, long long b, int c, int d, int e, int f, int g, int h, int i, signed char j) {
    return (b << a) - c + (d ^ e) - (f | g) + h - i + j;
}

__attribute__((noinline)) unsigned choose(unsigned which, unsigned x) {
    switch (which) {
    case 0: return x + 1;
    case 1: return x << 3;
    case 2: return ~x;
    case 3: return fibonacci(x & 7);
    case 4: return x >> 2;
    case 5: return -x;
    default: return 9;
    }
}

__attribute__((noinline)) unsigned frames(int count) {
    volatile unsigned char large[40000], dynamic[count];
    large[0] = 1, large[39999] = 2;
    for (int i = 0; i < count; i++) dynamic[i] = twice(i);
    return large[0] + large[39999] + dynamic[count - 1];
}

__attribute__((constructor(200))) static void second(void) { puts("two"); }
__attribute__((constructor(101))) static void first(void) { puts("one"); }

int main(int argc, char **argv) {
    puts(argv[argc - 1]);
    for (int step = 2; step < 6; step++)
        for (int i = step + step; i < 200; i += step) sieve[i] = sieve[i + 40000] = step;
    print(sieve[30] + sieve[97] + sieve[40012] + sieve[69999]);
    for (int i = 0; i < argc; i++) {
        struct record copy = records[i];
        puts(copy.name);
        print(functions[i](12) + copy.tag + copy.level);
        print(many(i + 3, copy.total, 3, 4, 5, 6, 7, 8, 9, -0x1234567 * argc) >> 4);
    }
    for (unsigned i = 0; i < 5u + argc; i++) print(choose(i, 0x12345 + i));
    print(frames(argc + 20));
    return 40 + argc;
}
