/* Other spellings of what examples/corev.isa does. A `_` in a name stands for the instruction's dot. */
typedef unsigned u32;
typedef signed char s8;
int printf(const char *format, ...);

#define EACH(F) \
    F(mac__last, a * b + c) \
    F(mac__among_others, 77 + a * b + c) \
    F(msu__negated, -(a * b) + c) \
    F(addn__commuted, (int)(b + a) >> 7) \
    F(addun__divided, (a + b) / 16) \
    F(subn__plain, (int)(a - b) >> 31) \
    F(clip__inclusive, (int)a >= 32767 ? 32767 : (int)a <= -32768 ? -32768 : a) \
    F(clip__one_test, a + 128 > 255 ? (int)a < 0 ? -128 : 127 : a) \
    F(clipu__byte, (int)a < 0 ? 0 : (int)a > 255 ? 255 : a) \
    F(no_clip__lopsided, (int)a < -127 ? -127 : (int)a > 127 ? 127 : a) \
    F(abs__by_mask, (a ^ (int)a >> 31) - ((int)a >> 31)) \
    F(min__by_mask, b ^ ((a ^ b) & -((int)a < (int)b))) \
    F(max__inclusive, (int)a >= (int)b ? a : b) \
    F(minu__plain, a < b ? a : b) \
    F(extractu__by_shifts, a << 21 >> 26) \
    F(extractu__by_division, a / 32 % 64) \
    F(extract__by_shifts, (int)(a << 10) >> 20) \
    F(extract__by_bias, ((a >> 4 & 0xff) ^ 0x80) - 0x80) \
    F(sdotsp_b__shuffled, ((int)a >> 24) * ((int)b >> 24) + (s8)(b >> 8) * (s8)(a >> 8) + c + (s8)a * (s8)b + \
                              (s8)(a >> 16) * (s8)(b >> 16)) \
    F(sdotsp_h__shuffled, ((int)a >> 16) * ((int)b >> 16) + c + (short)b * (short)a) \
    F(dotup_h__plain, (a >> 16) * (b >> 16) + (a & 0xffff) * (b & 0xffff))

#define DEFINE(name, value) __attribute__((noinline)) u32 name(u32 a, u32 b, u32 c) { return value; }
EACH(DEFINE)

__attribute__((noinline)) void sw__copy(int *to, const short *from, int count) {
    while (count--) *to++ = *from++ + 1;
}

int mac(int, int, int), add_shift(int, int), clip8(int), dot4(int, u32, u32), dot(const int *, const int *, int);
u32 field(u32);

int main(void) {
    static const u32 edges[] = {0, 1, 127, 128, -128, -129, 255, 40000, -40000, 0x7fffffff, 0x80000000, 0x89abcdef};
    int wide[24];
    for (int i = 0; i < 12 * 12; i++) {
        u32 a = edges[i / 12], b = edges[i % 12], c = edges[i % 7];
#define PRINT(name, value) printf("%x ", name(a, b, c));
        EACH(PRINT)
        printf("%x %x %x %x %x\n", mac(c, a, b), add_shift(a, b), clip8(a), field(a), dot4(c, a, b));
    }
    sw__copy(wide, (const short *)edges, 24);
    printf("%x\n", dot(wide, wide + 1, 23));
}
