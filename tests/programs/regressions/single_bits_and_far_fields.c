/* Tests for a power of two, which need no count of bits, and fields that no displacement reaches. */
#define APART __attribute__((noinline))

APART int at_most_one(unsigned x) { return (x & (x - 1)) == 0; }
APART int several(unsigned long long x) { return __builtin_popcountll(x) > 1; }
APART int exactly_one(unsigned char x) { return __builtin_popcount(x) == 1; }
APART int not_one(unsigned long long x) { return __builtin_popcountll(x) != 1; }

static struct large { char a[2047], b[2], c[2044]; short d; char e[70000]; int f, g; long long h; } pair[2];

APART long long far(struct large *p) {
    p->b[0] = 1, p->b[1] = 2, p->d = 3, p->g = p[-1].f + 4, p->h = p->f, p[-1].d = 5;
    return p->c[2043] + p[-1].h;
}

int main(void) {
    for (volatile int shift = 0; shift < 8; shift++)
        for (volatile unsigned x = 0; x < 4; x++) {
            int count = (x & 1) + (x >> 1), bits = x << (shift & 6);
            unsigned long long wide = (unsigned long long)x << (shift * 8 + 7 - (shift == 7));
            if (at_most_one(x << 30) != (count < 2) || several(wide) != (count > 1)) return 1;
            if (exactly_one(bits) != (count == 1) || not_one(wide) != (count != 1)) return 2;
        }
    pair[0].f = 10, pair[0].h = 20, pair[1].f = 30, pair[1].c[2043] = 7;
    struct large *volatile second = pair + 1;
    if (far(second) != 27) return 3;
    return pair[1].b[0] != 1 || pair[1].b[1] != 2 || pair[1].d != 3 || pair[1].g != 14 || pair[1].h != 30 || pair[0].d != 5;
}
