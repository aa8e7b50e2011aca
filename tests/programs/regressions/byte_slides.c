// Shuffles that move bytes along a register, bring in zeros or interleave, against picking the bytes one by one.
#include <stdint.h>

typedef uint8_t Bytes __attribute__((vector_size(16)));
typedef uint16_t Halves __attribute__((vector_size(16)));

static volatile Bytes first = {1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16};
static volatile Bytes second = {255, 254, 253, 252, 251, 250, 249, 248, 247, 246, 245, 244, 243, 242, 241, 240};
static int failures;

#define EIGHT(lane, n, at) lane(n, (at)), lane(n, (at + 1)), lane(n, (at + 2)), lane(n, (at + 3)), \
    lane(n, (at + 4)), lane(n, (at + 5)), lane(n, (at + 6)), lane(n, (at + 7))
#define LANES_Bytes(lane, n) EIGHT(lane, n, 0), EIGHT(lane, n, 8)
#define LANES_Halves(lane, n) EIGHT(lane, n, 0)
#define CHECK(name, n, T, x, y, lane) \
    __attribute__((noinline)) static T name##n(T a, T b) { \
        T zero = {0}; \
        return __builtin_shufflevector(x, y, LANES_##T(lane, n)); \
    } \
    __attribute__((constructor, optnone, noinline)) static void check_##name##n(void) { \
        T a = (T)first, b = (T)second, zero = {0}, found = name##n(a, b); \
        for (int i = 0, count = sizeof a / sizeof a[0]; i < count; i++) \
            failures += found[i] != (lane(n, i) < count ? x[lane(n, i)] : y[lane(n, i) - count]); \
    }

#define WINDOW(n, i) (n + i)
#define HALF_WINDOW(n, i) (n / 2 + i)
#define WIDEN(n, i) (i % 2 ? 16 + i : n + i / 2)
#define INTERLEAVE(n, i) (i % 2 * n + i / 2)
#define HOLES(n, i) (i % 3 == n % 3 ? 16 + n : (i + n) % 16)
#define ALL(n) CHECK(down, n, Bytes, a, zero, WINDOW) CHECK(up, n, Bytes, zero, a, WINDOW) \
    CHECK(window, n, Bytes, a, b, WINDOW) CHECK(rotate, n, Bytes, a, a, WINDOW) \
    CHECK(halves_down, n, Halves, a, zero, HALF_WINDOW) CHECK(halves_window, n, Halves, b, a, HALF_WINDOW) \
    CHECK(widen, n, Bytes, a, zero, WIDEN) CHECK(interleave, n, Bytes, a, b, INTERLEAVE) \
    CHECK(holes, n, Bytes, a, zero, HOLES)

ALL(1) ALL(2) ALL(3) ALL(4) ALL(7) ALL(8) ALL(12) ALL(14) ALL(15)

int main(void) { return failures != 0; }
