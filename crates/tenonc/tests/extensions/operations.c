// Prints a hash of what each instruction of calls.h gives for the same seeded operands.
#include "check.h"
#include "intrinsics.h"

typedef int8_t i8;
typedef int32_t i32;
typedef int64_t i64;
typedef float f32;
typedef double f64;
typedef tenon_i16x8 i16x8;
typedef tenon_f32x4 f32x4;

enum { ROUNDS = 200 };
static union cell { i8 i8; i32 i32; i64 i64; f32 f32; f64 f64; i16x8 i16x8; f32x4 f32x4; unsigned char bytes[16]; }
    operands[3][ROUNDS + 1], results[ROUNDS];

static void report(const char *name) {
  uint32_t hash = 0;
  for (unsigned i = 0; i < sizeof results; i++) hash = (hash ^ ((unsigned char *)results)[i]) * 16777619;
  memset(results, 0, sizeof results);
  printf("%s: %x\n", name, hash);
}

#define OPERANDS(T) operands[#T[0] == 'i' ? 0 : #T[1] == '3' ? 1 : 2]
#define TRY(name, T, text)                                                              \
  in = OPERANDS(T);                                                                     \
  for (i = 0; i < ROUNDS; i++) results[i].T = name(in[i].T, in[i + 1].T);               \
  report(#T " " text);

int main(void) {
  static const i64 edges[] = {0, 0, -1, INT64_MIN, -1, INT32_MIN, 1, INT64_MAX, INT32_MAX, -128, 8, 32, 64};
  int i;
  for (i = 0; i <= ROUNDS; i++) {
    i64 halves[] = {i < sizeof edges / sizeof *edges ? edges[i] : next(), next()};
    memcpy(&operands[0][i], halves, sizeof halves);
    for (int lane = 0; lane < 4; lane++) operands[1][i].f32x4[lane] = (next() | 1) * (i % 2 ? 0.5 : 0.01);
    operands[2][i].f64 = (next() | 1) * (i % 2 ? 0.5 : 0.01);
  }
  union cell *in;
#include "calls.h"
}
