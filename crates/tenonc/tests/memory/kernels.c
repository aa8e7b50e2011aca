// Accesses that may be merged or moved, and others that only look so. `main` gives every kernel overlapping pointers.
#include <stdio.h>

#define KERNEL __attribute__((noinline)) long

KERNEL halves(unsigned short *p, char *q) { return p[3] * p[200]; }
KERNEL far_halves(unsigned short *p, char *q) { return p[1000] * p[1090]; }
KERNEL bytes(char *p, char *q) { long n = q - p; p[0] = n; p[1] = n >> 1; return 0; }

KERNEL swapped(unsigned *p, long *q) {
  unsigned a = __builtin_bswap32(p[8]);
  long x = *q * a;
  unsigned b = __builtin_bswap32(p[2]);
  return x * b + __builtin_bswap32(p[5]);
}

KERNEL by_type(long *p, float *q) { long a = p[0]; q[64] = 1; return a * p[1]; }
KERNEL keep_chars(long *p, char *q) { long a = p[0]; q[0] = 9; return a * p[1]; }
static void step(long *restrict p, long *restrict q) { long a = p[0]; q[0] = a; q[4] = a * p[1]; }
KERNEL by_scope(long *p, long *q) { step(p, q + 32); return 0; }

KERNEL walk(long *p, long *q) {
  long sum = 0;
#pragma clang loop unroll(disable)
  for (long item; (item = *p++) & 7;) sum = sum * 3 + item;
  return sum + (p - q);
}

KERNEL butterflies(long *p, long *q) {
#pragma clang loop unroll(full)
  for (int i = 0; i < 8; i++) {
    long a = p[i], b = p[15 - i], c = q[i];
    p[i] = a * c + b;
    q[i] = (a - b) * (c | 1);
  }
  return p[3];
}

#define EACH(X) X(0) X(1) X(2) X(3) X(4) X(5) X(6) X(7) X(8) X(9) X(10) X(11) X(12) X(13) X(14) X(15) X(16) X(17) X(18)
KERNEL spills(long *p, long *q) {
#define LOAD(n) long v##n = p[2 * n] * 3;
#define USE(n) sum = sum * 5 + v##n;
  EACH(LOAD)
  long sum = walk(p, q);
  EACH(USE)
  return sum;
}

int main(void) {
  void *kernels[] = {halves, far_halves, bytes, swapped, by_type, keep_chars, by_scope, walk, butterflies, spills};
  static _Alignas(8) unsigned char memory[4096];
  for (unsigned k = 0; k < sizeof kernels / sizeof *kernels; k++)
    for (int distance = 0; distance <= 24; distance += 8) {
      for (int i = 0; i < 4096; i++) memory[i] = i * 37 + (i >> 3);
      unsigned long hash = ((long (*)(void *, void *))kernels[k])(memory, memory + distance);
      for (int i = 0; i < 4096; i++) hash = hash * 31 + memory[i];
      printf("%u %d %lx\n", k, distance, hash);
    }
}
