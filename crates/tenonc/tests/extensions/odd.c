// Calls each instruction of odd.isa with distinct and with shared arguments, while many other values are live.
#include "check.h"
#include "intrinsics.h"

typedef uint64_t u64;
typedef uint32_t u32;
typedef unsigned __int128 u128;
static u64 rotate(u64 x, int n) { return x << n | x >> (64 - n); }
static volatile u64 kept[12];
u64 global[4] = {3, 5, 7, 9};

#define EACH(f) f(0) f(1) f(2) f(3) f(4) f(5) f(6) f(7) f(8) f(9) f(10) f(11)
#define HOLD(n) u64 held##n = kept[n];
#define STILL(n) CHECK(held##n == kept[n]);
#define CROWDED(name, ...) APART void name(u64 a, u64 b, u64 c) { EACH(HOLD) __VA_ARGS__ EACH(STILL) }

CROWDED(tied_operands,
  int64_t second;
  CHECK(both_tied(a, b, &second) == b + 1 && second == a * 3);
  CHECK(both_tied(a, a, &second) == a + 1 && second == a * 3);)

CROWDED(fixed_operands,
  int8_t z; int64_t x;
  CHECK(fixed(a, b, c, &z) == a - (u32)b && z == (int8_t)(c + 1));
  CHECK(fixed(a, a, a, &z) == a - (u32)a && z == (int8_t)(a + 1));
  CHECK(fixed_and_address(a, b, (int64_t *)&global[c & 3], &x) == a + b * global[c & 3] && x == ~b);
  u64 address = (u64)global;
  CHECK(fixed_and_address(address, address, (int64_t *)address, &x) == address * 4 && x == ~address);)

CROWDED(distinct_operands,
  int words[2] = {b, c};
  CHECK(apart(a, &words[b & 1]) == (int)(a - words[b & 1]));)

CROWDED(pairs,
  int64_t high;
  u64 low = wide_mac(a, b, c, a, &high);
  CHECK(((u128)high << 64 | low) == ((u128)b << 64 | a) + (u128)c * a);
  low = wide_sub(a, b, b, c, &high);
  CHECK(((u128)high << 64 | low) == ((u128)b << 64 | a) - ((u128)c << 64 | b));)

CROWDED(small_class,
  u32 first = crowded(a, b, c), second = crowded(c, first, first);
  CHECK(first == (u32)(a ^ (b + c)) && second == (u32)(c ^ (first + first)));)

CROWDED(immediates,
  CHECK(scaled(a, -512, 1) == rotate(a, 5) - 511 && scaled(b, 504, 0) == rotate(b, 5) + 504);
  CHECK(scattered(a, -2048, 0xfedcba9876) == (int)(a * -2048 + 0xfedcba));
  CHECK(scattered(a, 0x7a5, 0) == (int)(a * 0x7a5));)

CROWDED(memory,
  int16_t halves[200] = {[1] = a}, *moved;
  CHECK(offset_load(halves + 129, -256, &moved) == (int16_t)__builtin_bswap16(a) && moved == halves + 1);
  int64_t cells[2] = {a, b};
  swap_memory(&cells[0], &cells[c & 1]);
  CHECK(cells[c & 1] == a && cells[!(c & 1)] == b);
  int words[2] = {a, b};
  int64_t link = (int64_t)words;
  int before = chase(&link);
  words[1] = c;
  CHECK(before == (int)b && chase(&link) == (int)c);
  CHECK(fetch_max(words, b) == (int)a && words[0] == ((u32)a > (u32)b ? (u32)a : (u32)b));
  store_if(&words[1], a, b);
  CHECK(words[1] == (int)((u32)a < (u32)b ? a : c));)

CROWDED(other_types,
  CHECK(safe_divide(a, b) == ((u32)b ? (u32)a / (u32)b : -1u) && safe_divide(a, 0) == -1);
  bool negative;
  CHECK(narrow(a, b & 1, &negative) == (int8_t)(b & 1 ? a >> 8 : a) && negative == ((int16_t)a < 0));
  tenon_i32x4 v = {a, 1, 2, b};
  CHECK(across(v, -2.5f, &v) == (int)(a + b - 2) && v[0] == (int)(b + 1) && v[1] == 3 && v[3] == (int)(a + 1));
  CHECK((a < b ? with_flags(a, b) : c) == (a < b ? a + b + 7 : c));
  CHECK(with_flags(a, -7 - a) == 0);)

CROWDED(own_registers,
  u64 x[6];
  for (int i = 0; i < 6; i++) x[i] = tile_mix(a + i, b);
  kept[0] = held0;
  u64 sum = tile_mix(tile_mix(tile_mix(x[0], x[5]), tile_mix(x[1], x[4])), tile_mix(x[2], x[3]));
  (tied_operands)(a, b, c);
  CHECK(tile_mix(sum, x[3]) == rotate(sum, 9) * 5 - (rotate(a + 3, 9) * 5 - b));)

volatile u64 sink;
#define X8(s) s s s s s s s s
#define FAR(x) X8(X8(sink = x;))
APART void bit_branch__far(u64 a) { if (a & 1ull << 40) { FAR(1) } }
APART void float_branch__far(double a, double b) { if (a < b) { FAR(1) } }
APART void float_branch__negated(double a, double b) { if (!(b > a)) { FAR(1) } }
APART void memory_branch__far(u64 a) { if (*(int *)global != (int)a) { FAR(1) } }
APART void loops(u64 n) { do { X8(X8(sink++;)) } while (--n); }
#define SETS(call) (sink = 0, call, sink)

int main(void) {
  for (int round = 0; round < 100; round++) {
    for (int i = 0; i < 12; i++) kept[i] = next();
    u64 a = next(), b = next(), c = next();
    void (*const all[])(u64, u64, u64) = {tied_operands, fixed_operands, distinct_operands, pairs, small_class,
                                          immediates, memory, other_types, own_registers};
    for (unsigned i = 0; i < sizeof all / sizeof *all; i++) all[i](a, b, c);

    volatile double x = (int64_t)a, y = round % 4 ? (int64_t)b : __builtin_nan("");
    int is_less = round % 4 && (int64_t)a < (int64_t)b;
    CHECK(SETS(bit_branch__far(a)) == (a >> 40 & 1));
    CHECK(SETS(float_branch__far(x, y)) == is_less && SETS(float_branch__negated(x, y)) == !is_less);
    CHECK(SETS(memory_branch__far(round)) == (round != 3));
    CHECK(SETS(loops(round % 3 + 1)) == 64 * (round % 3 + 1));
  }
  shift_in(1), shift_in(-2), shift_in(3), shift_in(4);
  CHECK(shift_in(5) == 0xfe0304);
  weigh(8), weigh(1);
  CHECK(weigh(0) == -5);
}
