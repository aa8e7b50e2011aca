// What the self-checking programs share.
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define APART __attribute__((noinline))
#define CHECK(truth) ((truth) ? (void)0 : (printf("line %d: %s\n", __LINE__, #truth), exit(1)))

// Seeded numbers of all sizes and both signs.
APART static int64_t next(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return (int64_t)(state * 0x2545f4914f6cdd1d) >> (state >> 58);
}
