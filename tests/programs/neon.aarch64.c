// The intrinsics of arm_neon.h, on numbers near the edges of their lanes. Prints a checksum for each.
#include <arm_neon.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 40 };
static union { uint8_t bytes[64]; float singles[16]; double doubles[8]; } ints[ROUNDS + 2], singles[ROUNDS + 2], doubles[ROUNDS + 2];

__attribute__((noinline)) static unsigned mix(unsigned sum, const void *result, size_t size) {
    for (size_t i = 0; i < size; i++) sum = sum * 31 + ((const uint8_t *)result)[i];
    return sum;
}

// `a`, `b` and `c` have the types `A`, `B` and `A`.
#define CHECK(inputs, A, B, expression) do { \
    unsigned sum = 0; \
    _Pragma("nounroll") for (int i = 0; i < ROUNDS; i++) { \
        A a, c; B b; \
        void *p = inputs[i].bytes; \
        memcpy(&a, p, sizeof a), memcpy(&b, &inputs[i + 1], sizeof b), memcpy(&c, &inputs[i + 2], sizeof c); \
        __auto_type result = expression; \
        sum = mix(sum, &result, sizeof result); \
    } \
    printf("%s %08x\n", #expression, sum); \
} while (0)
#define INT(T, expression) CHECK(ints, T, T, expression)
#define STORED(store, T) ({ T out; store((void *)&out, a); out; })

#define ANY(q, s, T) \
    INT(T, vqadd##q##_##s(a, b)); INT(T, vqsub##q##_##s(a, b)); INT(T, vsri##q##_n_##s(a, b, 3)); \
    INT(T, vsli##q##_n_##s(a, b, 2)); INT(T, vrshr##q##_n_##s(a, 3)); INT(T, vsra##q##_n_##s(a, b, 5)); \
    INT(T, vcgt##q##_##s(a, b)); INT(T, vtst##q##_##s(a, b)); INT(T, vaddv##q##_##s(a)); INT(T, vpadd##q##_##s(a, b)); \
    INT(T, vzip1##q##_##s(a, b)); INT(T, vuzp2##q##_##s(a, b)); INT(T, vtrn1##q##_##s(a, b)); INT(T, vext##q##_##s(a, b, 1)); \
    INT(T, vshl##q##_##s(a, (__typeof__(vshl_count##q##_##s))b));
#define NARROW(q, s, T) ANY(q, s, T) \
    INT(T, vmax##q##_##s(a, b)); INT(T, vabd##q##_##s(a, b)); INT(T, vaba##q##_##s(a, b, c)); INT(T, vhadd##q##_##s(a, b)); \
    INT(T, vrhadd##q##_##s(a, b)); INT(T, vhsub##q##_##s(a, b)); INT(T, vmla##q##_##s(a, b, c)); INT(T, vpmin##q##_##s(a, b)); \
    INT(T, vmaxv##q##_##s(a)); INT(T, vaddlv##q##_##s(a)); INT(T, vpaddl##q##_##s(a)); INT(T, vclz##q##_##s(a)); \
    INT(T, vrev64##q##_##s(a));
#define WIDENING(s, w, Half, Whole, Wide) \
    INT(Half, vmull_##s(a, b)); INT(Whole, vmull_high_##s(a, b)); INT(Half, vaddl_##s(a, b)); INT(Whole, vmovl_high_##s(a)); \
    CHECK(ints, Wide, Half, vsubw_##s(a, b)); CHECK(ints, Wide, Half, vmlal_##s(a, b, b)); INT(Wide, vmovn_##w(a)); \
    INT(Wide, vqmovn_##w(a)); INT(Wide, vrshrn_n_##w(a, 3)); INT(Wide, vqrshrn_n_##w(a, 2)); INT(Wide, vraddhn_##w(a, b));
#define MEMORY(q, s, T) \
    INT(T##_t, vld2##q##_##s(p)); INT(T##_t, vld3##q##_##s(p)); INT(T##_t, vld4##q##_##s(p)); INT(T##_t, vld1##q##_##s##_x2(p)); \
    INT(T##_t, vld1##q##_dup_##s(p)); INT(T##x2_t, STORED(vst2##q##_##s, T##x2_t)); \
    INT(T##x3_t, STORED(vst3##q##_##s, T##x3_t)); INT(T##x4_t, STORED(vst4##q##_##s, T##x4_t));
#define FLOAT(inputs, q, s, i, T) \
    CHECK(inputs, T, T, vmax##q##_##s(a, b)); CHECK(inputs, T, T, vminnm##q##_##s(a, b)); CHECK(inputs, T, T, vabd##q##_##s(a, b)); \
    CHECK(inputs, T, T, vpadd##q##_##s(a, b)); CHECK(inputs, T, T, vaddv##q##_##s(a)); CHECK(inputs, T, T, vmaxv##q##_##s(a)); \
    CHECK(inputs, T, T, vfms##q##_##s(a, b, c)); CHECK(inputs, T, T, vmul##q##_n_##s(a, b[1])); \
    CHECK(inputs, T, T, vcvtn##q##_##i##_##s(a)); CHECK(inputs, T, T, vcvt##q##_##i##_##s(a)); \
    CHECK(inputs, T, T, vbsl##q##_##s(vclt##q##_##s(a, b), b, c));

extern int8x8_t vshl_count_u8;
extern int16x4_t vshl_count_s16;
extern int8x16_t vshl_countq_s8;
extern int16x8_t vshl_countq_u16;
extern int32x4_t vshl_countq_s32;
extern int64x2_t vshl_countq_u64;

static void fill(void) {
    static const uint8_t edges[] = {0, 0, 1, 3, 0x7f, 0x80, 0xfd, 0xff, 0xff};
    unsigned state = 1;
    for (int i = 0; i < ROUNDS + 2; i++) {
        for (int k = 0; k < 64; k++) {
            state = state * 1664525 + 1013904223;
            ints[i].bytes[k] = i % 2 ? edges[(state >> 16) % sizeof edges] : state >> 24;
            doubles[i].doubles[k / 8] = singles[i].singles[k / 4] = ((int)(state >> 20) - 2048) / 4.0f;
        }
    }
}

int main(void) {
    fill();
    NARROW(, u8, uint8x8_t) NARROW(, s16, int16x4_t)
    NARROW(q, s8, int8x16_t) NARROW(q, u16, uint16x8_t) NARROW(q, s32, int32x4_t) ANY(q, u64, uint64x2_t)
    WIDENING(u8, u16, uint8x8_t, uint8x16_t, uint16x8_t) WIDENING(s16, s32, int16x4_t, int16x8_t, int32x4_t)
    WIDENING(s32, s64, int32x2_t, int32x4_t, int64x2_t)
    MEMORY(, u8, uint8x8) MEMORY(q, u8, uint8x16) MEMORY(q, f32, float32x4)
    FLOAT(singles, , f32, s32, float32x2_t) FLOAT(singles, q, f32, u32, float32x4_t) FLOAT(doubles, q, f64, s64, float64x2_t)
    INT(int16x8_t, vqrdmulhq_s16(a, b)); INT(int32x2_t, vqdmulh_s32(a, b)); INT(int16x4_t, vqdmull_s16(a, b));
    INT(int16x8_t, vqmovun_s16(a)); INT(int8x16_t, vqabsq_s8(a)); INT(uint8x16_t, vcntq_u8(a));
    INT(uint8x16_t, vqtbl1q_u8(a, b)); INT(uint8x8_t, vtbl1_u8(a, b));
    INT(uint8x16_t, __builtin_shufflevector(a, b, 3, 17, 5, 5, 30, 2, 9, 0, 16, 1, 22, 7, 8, 31, 4, 12));
    INT(uint8x16_t, __builtin_shufflevector(a, a, 3, 1, 5, 5, 14, 2, 9, 0, 6, 1, 12, 7, 8, 13, 4, 12));
    CHECK(singles, float32x4_t, float32x4_t, vrecpsq_f32(a, vrecpeq_f32(b)));
    return 0;
}
