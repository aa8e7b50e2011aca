// clang flags: -fno-strict-aliasing
// Loops that the vectorizer turns into masked accesses, means, packing and products, against the same loops on scalars.
#include <stdint.h>
#include <string.h>

enum { N = 192 };
static uint64_t inputs[2][N], ours[N], theirs[N];
static void *volatile first = inputs[0], *volatile second = inputs[1];
static int failures;

#define WIDTH
#define LOOP(T, body) { T *a = first, *b = second, *d = out; WIDTH for (int i = 0; i < N; i++) body; }
#define CHECK(name, T, body) \
    __attribute__((noinline)) static void name(void *restrict out) LOOP(T, body) \
    __attribute__((noinline, optnone)) static void name##_slowly(void *out) LOOP(T, body) \
    __attribute__((constructor(200))) static void name##_check(void) { \
        name(ours), name##_slowly(theirs); \
        failures += memcmp(ours, theirs, sizeof ours) != 0; \
    }
#define MEANS(T) CHECK(mean_##T, T, d[i] = ((int64_t)a[i] + b[i]) >> 1) CHECK(round_##T, T, d[i] = ((int64_t)a[i] + b[i] + 1) >> 1)
#define MASKED(T, I) CHECK(store_##T, T, if (((I *)b)[i] > 0) d[i] = a[i]) \
    CHECK(load_##T, T, d[i] = ((int8_t *)b)[i] > 0 ? a[i] : 7)

MEANS(uint8_t) MEANS(int8_t) MEANS(uint16_t) MEANS(int16_t) MEANS(uint32_t) MEANS(int32_t)
CHECK(high_signed, int16_t, d[i] = a[i] * b[i] >> 16)
CHECK(high_unsigned, uint16_t, d[i] = (uint32_t)a[i] * b[i] >> 16)
CHECK(wide_product, int32_t, ((int64_t *)d)[i] = (int64_t)a[i] * b[i])
MASKED(int32_t, int32_t) MASKED(int64_t, int8_t)
#define CLAMP(x, low, high) ((x) < (low) ? (low) : (x) > (high) ? (high) : (x))
CHECK(clamp_to_bytes, int32_t, ((uint8_t *)d)[i] = CLAMP(a[i] >> 22, 0, 255))
CHECK(clamp_to_signed_bytes, int32_t, ((int8_t *)d)[i] = CLAMP(a[i] >> (i & 8 ? 22 : 3), -128, 127))
CHECK(low_bytes, int32_t, ((uint8_t *)d)[i] = a[i])
CHECK(high_bytes, uint32_t, ((uint8_t *)d)[i] = a[i] >> 24)
CHECK(high_halves, int32_t, ((int16_t *)d)[i] = a[i] >> 16)
CHECK(middle_halves, int32_t, ((int16_t *)d)[i] = a[i] >> 15)
CHECK(rounded_bytes, uint8_t, d[i] = a[i] * 0.99f + 1.5f)
CHECK(rounded_halves, int16_t, d[i] = a[i] * 0.99f)
CHECK(colors, uint8_t, d[i] = CLAMP((a[i] * 19077 + (b[i] - 128) * -26149) >> 14, 0, 255))
CHECK(small_products, int32_t, d[i] = (a[i] >> 16) * ((b[i] & 0x7fff) - 0x4000) + (a[i] & 0xff) * 32767)
CHECK(larger_products, int32_t, d[i] = (a[i] & 0xffff) * (b[i] >> 18) + (a[i] >> 15) * 181 + (b[i] & 0xff) * 32769)
CHECK(distances, uint8_t, ((int32_t *)d)[i] = __builtin_abs(a[i] - b[i]))
CHECK(wide_distances, uint16_t, ((int32_t *)d)[i] = __builtin_abs(a[i] - b[i]))
CHECK(lower_case, uint8_t, d[i] = a[i] >= 'A' && a[i] <= 'Z' ? a[i] + 32 : a[i])
#undef WIDTH
#define WIDTH _Pragma("clang loop vectorize_width(16)")
MASKED(float, int16_t) MASKED(double, int64_t)

__attribute__((constructor(101))) static void fill(void) {
    uint64_t state = 1;
    for (int i = 0; i < 2 * N; i++) {
        state = state * 6364136223846793005 + 1442695040888963407;
        inputs[i / N][i % N] = i % 5 ? state ^ state >> 31 : i % 10 ? -1 : 0x8000800080008000;
    }
}

int main(void) { return failures; }
