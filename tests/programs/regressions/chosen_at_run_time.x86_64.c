// Code for processors that may not be this one, as Rust's `crc32fast` and `libm` have it.
#include <immintrin.h>
#include <string.h>

static long long input[16] = {3, 5, -7, 11, 1LL << 40, 17, -19, 23, 29, -31, 37, 41, 43, 47, 53, -59};

__attribute__((target("avx512f,vpclmulqdq"), noinline)) void widest(void *out) {
    _mm512_storeu_si512(out, _mm512_clmulepi64_epi128(_mm512_loadu_si512(input), _mm512_loadu_si512(input + 8), 0x10));
}

__attribute__((target("vpclmulqdq"), noinline)) void wide(__m256i_u *out, __m256i_u *in) {
    for (int i = 0; i < 2; i++) out[i] = _mm256_clmulepi64_epi128(in[i], in[i + 2], 0x10);
}

__attribute__((target("pclmul"), noinline)) void narrow(__m128i_u *out, __m128i_u *in) {
    for (int i = 0; i < 4; i++) out[i] = _mm_clmulepi64_si128(in[i], in[i + 4], 0x10);
}

double fused(double x, double y, double z) {
    __asm__("vfmaddsd %2, %1, %0, %0" : "+x"(x) : "x"(y), "x"(z));
    return x;
}

int main(void) {
    if (!__builtin_cpu_supports("vpclmulqdq") || !__builtin_cpu_supports("avx2")) return 0;
    long long results[3][8];
    narrow((void *)results[0], (void *)input), wide((void *)results[1], (void *)input);
    if (__builtin_cpu_supports("avx512f")) widest(results[2]);
    else memcpy(results[2], results[0], 64);
    return memcmp(results[0], results[1], 128) != 0;
}
