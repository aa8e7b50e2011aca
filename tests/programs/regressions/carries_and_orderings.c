// Idioms of hashes, big numbers, searches and maths libraries, against the same code unoptimized.
#include <stdint.h>
#include <string.h>

typedef uint64_t u64;
typedef u64 Pair __attribute__((vector_size(16)));
typedef uint32_t Quad __attribute__((vector_size(16)));

static volatile u64 edges[] = {0, 1, 2, 0x7fffffff, 0xffffffff, 0x100000000, 0x3ff123456789abcd, INT64_MAX, INT64_MIN,
                               0xc00921fb54442d18, -2, -1};
enum { COUNT = sizeof edges / sizeof *edges };
static volatile int seen;
static int failures;

#define CHECK(name, ...) \
    __attribute__((noinline)) static u64 name(u64 a, u64 b, u64 c) { __VA_ARGS__; } \
    __attribute__((noinline, optnone)) static u64 name##_slowly(u64 a, u64 b, u64 c) { __VA_ARGS__; } \
    __attribute__((constructor)) static void name##_check(void) { \
        for (int i = 0; i < COUNT * COUNT * COUNT; i++) { \
            u64 a = edges[i % COUNT], b = edges[i / COUNT % COUNT], c = edges[i / COUNT / COUNT]; \
            failures += name(a, b, c) != name##_slowly(a, b, c); \
        } \
    }

CHECK(carry, u64 sum = a + b; return sum ^ (c + (sum < a)))
CHECK(narrow_carry, uint32_t sum = a + b; return sum ^ ((uint32_t)c + ((uint32_t)b > sum)))
CHECK(two_carries, u64 low = a + b, high = c + (low < a), next = low + c; return next ^ (high + (next < c)))
CHECK(no_borrow, return c + (a >= b))
CHECK(less_no_borrow, return (uint32_t)c - (a >= b))
CHECK(count_zeros, return c + (a == 0) + 4 * ((uint32_t)c + ((uint8_t)b != 0)))
CHECK(highest_bits, return (63 ^ __builtin_clzll(a | 1)) + (70 - __builtin_clzll(b | 1)) * (32 - __builtin_clz(c | 1)))
CHECK(remainders, return (int32_t)a % 8 + (int64_t)b % 4096)

#define ORDER(T) ((T)a < (T)b ? -1 : (T)a != (T)b)
#define SWITCH(T, ...) switch (ORDER(T)) { __VA_ARGS__; } return seen + c
CHECK(three_ways, SWITCH(int64_t, case -1: seen = 1; break; case 0: return seen = 2; case 1: seen = 3, seen = 4))
CHECK(three_ways_unsigned, SWITCH(u64, case 1: seen = 1; break; case 0: return seen = 2; default: seen = 3, seen = 4))

#define LOW(x) ((x) & 0xffffffff)
#define PRODUCT(x, y) Pair p = {a, b}, q = {b, c}, product = (x) * (y); return product[0] + 3 * product[1]
CHECK(low_by_high, PRODUCT(LOW(p), p >> 32))
CHECK(low_by_swapped, PRODUCT(LOW(p), LOW((Pair)__builtin_shufflevector((Quad)q, (Quad)q, 1, 0, 3, 2))))
CHECK(low_by_whole, PRODUCT(LOW(p), q))
CHECK(low_by_longer, PRODUCT(p & 0xffff00ff, q >> 31))
CHECK(uneven_masks, PRODUCT(p & ((Pair){0xffffffff, 0x1ffffffff}), LOW(q) | q >> 40))

#define MASKED(F, I, op) I bits = (int32_t)a; F x = (int32_t)bits * (F)0.37; memcpy(&bits, &x, sizeof x); bits op; \
    memcpy(&x, &bits, sizeof x); x += (int8_t)b; memcpy(&bits, &x, sizeof x); return bits
CHECK(upper_word, MASKED(double, u64, &= 0xffffffff00000000))
CHECK(set_bit, MASKED(double, u64, |= 0x80000001))
CHECK(upper_bits, MASKED(float, uint32_t, &= 0xfffff000))
CHECK(flip_bit, MASKED(float, uint32_t, ^= 0x80001000))

int main(void) { return failures != 0; }
