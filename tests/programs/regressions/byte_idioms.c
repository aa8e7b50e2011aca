// Loads and stores that are narrowed or merged, and arithmetic that has rules of its own. Each idiom is compiled twice:
// as it stands, and through volatile accesses that keep it from being recognized.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

typedef uint8_t u8;
typedef uint16_t u16;
typedef uint32_t u32;
typedef uint64_t u64;
typedef union { u8 b[32]; u16 h[16]; u32 w[8]; u64 d[4]; int32_t s[8]; } Cells;

#define IDIOMS(X) \
    X(big16, p->b[1] << 8 | p->b[2]) \
    X(big32, (u32)p->b[1] << 24 | p->b[2] << 16 | p->b[3] << 8 | p->b[4]) \
    X(big32_high, ((u64)p->b[0] << 56 | (u64)p->b[1] << 48 | (u64)p->b[2] << 40 | (u64)p->b[3] << 32) + x) \
    X(little32, (u32)p->b[4] << 24 | p->b[3] << 16 | p->b[2] << 8 | p->b[1]) \
    X(halves, (u32)p->h[2] << 16 | p->h[3]) \
    X(gap, p->b[1] << 16 | p->b[2]) \
    X(shuffled, (u32)p->b[1] << 24 | p->b[3] << 16 | p->b[2] << 8 | p->b[4]) \
    X(disturbed, ({ u32 high = p->b[1] << 8; p->b[x & 3] = 7; high | p->b[2]; })) \
    X(top_byte, p->w[1] >> 24) \
    X(signed_top, p->s[1] >> 16) \
    X(middle, p->d[1] >> 16 & 0xffff) \
    X(unaligned_field, p->d[1] >> 12 & 0xff) \
    X(old_byte, ({ u32 old = p->w[0]; p->w[x & 1] = 5; old & 0xff; })) \
    X(high_bit, p->d[2] & 1ull << 43 ? x : 3) \
    X(two_bytes, p->w[2] & 0x180 ? x : 3) \
    X(both_widths, ({ int32_t n = p->s[3]; p->w[0] = n + 1; (int64_t)n * x; })) \
    X(field_index, ({ u32 n = p->w[0]; ((u64)(n >> 7 & 0xff) << 4) + x; })) \
    X(byte_mask, (u64)(u8)(p->b[5] & 0x8f) + (u64)(u16)(p->h[5] >> 3)) \
    X(products, ({ u64 n = p->d[0]; n * 31 ^ n * 65 >> 3 ^ (n * 24 + x) ^ (u32)n * 7; })) \
    X(magnitude, ({ int32_t n = p->s[0] | 1; n < 0 ? -n : n; })) \
    X(three_ways, ({ u8 a = p->b[0] & 3, b = p->b[1] & 3; a < b ? p->w[1]++ : b < a ? p->h[5]-- : p->b[9]; })) \
    X(count_down, (p->w[1] &= 3, p->b[x & 31] ^= 1, --p->w[1] ? x : p->d[3])) \
    X(put_big, (p->b[1] = x >> 24, p->b[2] = x >> 16, p->b[3] = x >> 8, p->b[4] = x, 0)) \
    X(put_little, (p->b[3] = x >> 32, p->b[1] = x >> 16, p->b[9] = 1, p->b[2] = x >> 24, p->b[4] = x >> 40, 0)) \
    X(put_signed, (p->b[1] = (int32_t)x >> 20, p->b[2] = (int32_t)x >> 28, 0)) \
    X(put_mixed, (p->b[1] = x >> 8, p->b[2] = 3, p->b[3] = x >> 24, p->b[4] = x >> 16, 0)) \
    X(put_constants, (p->h[0] = 1, p->w[3] = x, p->b[2] = 2, p->b[3] = 3, p->d[2] = 0, p->w[6] = 0, p->w[7] = 0, 0))

#define DEFINE(name, value) \
    __attribute__((noinline)) u64 name(Cells *p, u64 x) { return value; } \
    __attribute__((noinline, optnone)) u64 plain_##name(volatile Cells *p, u64 x) { return value; }
IDIOMS(DEFINE)

int main(void) {
    u64 seed = 1;
    for (int round = 0; round < 200; round++) {
        Cells ours, theirs;
        for (int i = 0; i < 4; i++)
            seed = seed * 6364136223846793005u + 1442695040888963407u, ours.d[i] = seed ^ seed >> 29;
        theirs = ours;
#define CHECK(name, value) \
    if (name(&ours, seed >> 5) != plain_##name(&theirs, seed >> 5) || memcmp(&ours, &theirs, sizeof ours)) \
        abort();
        IDIOMS(CHECK)
    }
    return 0;
}
