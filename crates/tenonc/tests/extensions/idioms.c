// `NAME__how` must use the instruction `x.NAME`, and `no_NAME__why` must not. All must give what clang's code gives.
#include <stdint.h>
typedef uint32_t u32;
typedef uint64_t u64;
typedef int64_t i64;
extern int data[64];
extern volatile u64 sink;

#define INTS(name) __attribute__((noinline)) int F(name)(int a, int b, int c, int d)
#define WORDS(name) __attribute__((noinline)) u32 F(name)(u32 a, u32 b, u32 c, u32 d)
#define LONGS(name) __attribute__((noinline)) u64 F(name)(i64 a, i64 b, i64 c, i64 d)

INTS(mac__plain) { return a + b * c; }
INTS(mac__commuted) { return c * b + a; }
INTS(mac__in_a_sum) { return a + b * c + d; }
INTS(msu__plain) { return a - b * c; }
INTS(xor3__grouped_right) { return a ^ (b ^ c); }
WORDS(blend__reordered) { return (~a & c) | (a & b); }
INTS(max3__nested) { int m = b > c ? b : c; return a > m ? a : m; }
INTS(dot4__loop) {
  for (int i = 0; i < 32; i += 8) a += (signed char)((u32)b >> i) * (signed char)((u32)c >> i);
  return a;
}
INTS(dot4__backward) {
  int sum = 0;
  for (int i = 24; i >= 0; i -= 8) sum += (signed char)(c >> i) * (signed char)(b >> i);
  return sum + a;
}
INTS(no_dot4__lanes_crossed) {
  for (int i = 0; i < 32; i += 8) a += (signed char)((u32)b >> i) * (signed char)((u32)c >> (24 - i));
  return a;
}
INTS(addn__plain) { return (a + b) >> 3; }
WORDS(no_addn__unsigned) { return (a + b) >> 3; }
INTS(clip__low_first) { return a < -128 ? -128 : a > 127 ? 127 : a; }
INTS(clip__high_first) { if (a > 2047) a = 2047; if (a < -2048) a = -2048; return a; }
INTS(clip__low_then_high) { if (a < -8) a = -8; if (a >= 7) a = 7; return a; }
INTS(no_clip__uneven) { return a < -128 ? -128 : a > 255 ? 255 : a; }
WORDS(extractu__shift_mask) { return (a >> 5) & 0x3f; }
WORDS(extractu__two_shifts) { return (a << 10) >> 20; }
WORDS(no_extractu__holes) { return (a >> 5) & 0x3d; }
INTS(min__less) { return a < b ? a : b; }
INTS(min__greater) { return a >= b ? b : a; }
WORDS(no_min__unsigned) { return a < b ? a : b; }
INTS(absdiff__builtin) { return __builtin_abs(a - b); }
LONGS(butterfly__both) { return (a + b) * (a - b) * c; }
LONGS(butterfly__difference_first) { i64 x = a - b; i64 y = b + a; return x ^ y << 1; }
LONGS(no_butterfly__sum_alone) { return (a + b) * c; }
WORDS(rotxor__builtin) { return __builtin_rotateleft32(b, 7) ^ a; }
LONGS(blt__less) { if (a < b) sink = c; return d; }
LONGS(blt__at_least) { if (a >= b) sink = c; return d; }
LONGS(blt__greater) { if (a > b) sink = c; return d; }
#define X8(s) s s s s s s s s
LONGS(blt__far) { if (a < b) { X8(X8(sink = c++;)) } return c; }
LONGS(subi__in_range) { return (a ^ b) - 400; }
LONGS(no_subi__not_a_multiple) { return (a ^ b) - 401; }
LONGS(no_subi__too_large) { return (a ^ b) - 16384; }
LONGS(hypot2__plain) { double x = (short)a, y = (short)b; return (i64)(y * y + x * x); }
LONGS(widemul__both_halves) { unsigned __int128 p = (unsigned __int128)(u64)a * (u64)b; return (u64)p ^ (u64)(p >> 64); }
WORDS(average__widened) { return ((u64)a + b) >> 1; }
WORDS(no_costly__plain) { return (a | b) - (a & 0x55); }
INTS(loadinc__walk) {
  int *p = data + (a & 7), value = *p;
  sink = (u64)(p + 1);
  return value;
}
WORDS(majority__or) { return (a & b) | (a & c) | (b & c); }
WORDS(majority__xor) { return (a & b) ^ (c & a) ^ (b & c); }
WORDS(majority__of_sums) { return ((a + d) & (b | c)) | (b & c); }
WORDS(no_majority__one_inverted) { return (~a & b) | (~a & c) | (b & d); }
WORDS(blend__xor) { return c ^ (b & (a ^ c)); }
WORDS(sigma__shifts) { return (a >> 7 | a << 25) ^ b >> 3 ^ (a >> 18 | a << 14); }
INTS(fixmul__plain) { return (i64)a * b >> 15; }
WORDS(insert__plain) { return (a & 0xffff00ff) | (b & 0xff) << 8; }
INTS(satadd__widened) { i64 sum = (i64)a + b; return sum > INT32_MAX ? INT32_MAX : sum < INT32_MIN ? INT32_MIN : sum; }
WORDS(halves__first_stored_early) { u64 product = (u64)a * b; data[40] = product; return product >> 32; }
INTS(fetchadd__plain) { data[41] = a; __asm__("" ::: "memory"); int old = data[41]; data[41] += b; return old; }
INTS(loadtwo__at_an_offset) { int *p = data + (a & 3); return p[2] / p[1]; }
INTS(no_loadtwo__apart) { int *p = data + (a & 3); return p[3] / p[1]; }
LONGS(outside__or) { if (a < b || a > c) sink = 1; return d; }
LONGS(outside__and) { if (a >= b && a <= c) sink = 1; return d; }
LONGS(atleast__made_strict) { if ((u64)a >= 5) sink = 1; return d; }
LONGS(fmsub__contracted) { double x = (short)a, y = (short)b, z = (short)c; return (i64)(z - x * y); }
