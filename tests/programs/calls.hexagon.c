// partner flags: -DPARTNER
// Vectors to and from clang's code, pairs in inline assembly, atomics, and large and dynamic frames.
#include <stdatomic.h>
#include <stdint.h>

typedef uint8_t Bytes __attribute__((vector_size(4)));
typedef int16_t Halves __attribute__((vector_size(8)));
typedef float Floats __attribute__((vector_size(8)));
typedef int32_t Words __attribute__((vector_size(16)));

#define MIX(name) \
    Halves name(int n, Bytes b, Halves h, Floats f, Words w) { \
        return h + (Halves){n + b[0], b[3], f[0] - f[1], w[0] * w[3]}; \
    }

Halves ours(int, Bytes, Halves, Floats, Words), theirs(int, Bytes, Halves, Floats, Words);
int call_ours(void);

#define IS_RIGHT(name) \
    ((uint64_t)name(1, (Bytes){2, 3, 4, 5}, (Halves){10, 20, 30, -40}, (Floats){9, 2}, (Words){3, 4, 5, 6}) == \
     (uint64_t)(Halves){13, 25, 37, -22})

#ifdef PARTNER
MIX(theirs)
int call_ours(void) { return IS_RIGHT(ours); }
#else
MIX(ours)

static volatile uint64_t wide = 0x500000003;
static void *volatile escaped;
static _Atomic int word = 5;
static _Atomic uint8_t bytes[4] = {1, 2, 3, 4};
static _Atomic uint64_t pair = 7;

static int assembly(void) {
    uint64_t inverted;
    int sum;
    __asm__("{ %0 = not(%1); nop }" : "=r"(inverted) : "r"(wide));
    __asm__("%0 = sub(%H1,%L1)" : "=r"(sum) : "r"(inverted));
    return sum == -2;
}

static int atomics(void) {
    uint64_t seen = 6;
    return atomic_fetch_sub(&word, 2) == 5 && atomic_exchange(&word, 9) == 3 && atomic_fetch_or(&bytes[2], 8) == 3 &&
           bytes[2] == 11 && bytes[3] == 4 && !atomic_compare_exchange_strong(&pair, &seen, 1) && seen == 7 &&
           atomic_compare_exchange_strong(&pair, &seen, wide) && atomic_fetch_add(&pair, wide) == wide &&
           pair == 2 * wide && __atomic_fetch_max((int *)&word, 12, __ATOMIC_SEQ_CST) == 9 && word == 12;
}

static __attribute__((noinline)) int frames(int n) {
    volatile char large[100000];
    large[n] = 1, large[99999] = 2;
    escaped = __builtin_alloca(n);
    return (uintptr_t)escaped % 16 == 0 && large[n] + large[99999] == 3;
}

int main(void) { return !IS_RIGHT(theirs) + 2 * !call_ours() + 4 * !assembly() + 8 * !atomics() + 16 * !frames(wide); }
#endif
