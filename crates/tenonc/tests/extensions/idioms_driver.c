// Calls each idiom and its reference on the same seeded arguments, small and large.
#include <stdio.h>
#define F(name) reference_##name
#include "idioms.c"
#include "declarations.h"

int data[64] = {3, 1, 4, 1, 5, 9, 2, 6};
volatile u64 sink;

static long next(void) {
  static unsigned long state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return (long)(state * 0x2545f4914f6cdd1d) >> (state >> 58);
}

#define COMPARE(name)                                                \
  {                                                                  \
    sink = 0;                                                        \
    long expected = reference_##name(a, b, c, d), written = sink;    \
    sink = 0;                                                        \
    if (name(a, b, c, d) != expected || sink != written)             \
      return printf(#name "(%ld, %ld, %ld, %ld)\n", a, b, c, d), 1;  \
  }

int main(void) {
  for (int round = 0; round < 500; round++) {
    long a = next(), b = round % 16 ? next() : a, c = next(), d = next();
#include "comparisons.h"
  }
  return 0;
}
