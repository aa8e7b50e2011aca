// Calls that are done in place, and counts and conversions with special sequences, against plain loops.
#include <stddef.h>

int memcmp(const void *, const void *, size_t);
#define KEEP __attribute__((noinline)) static

KEEP int order(const unsigned char *a, const unsigned char *b, int size) {
  for (volatile int i = 0; i < size; i++)
    if (a[i] != b[i]) return a[i] < b[i] ? -1 : 1;
  return 0;
}

#define SIZES(X) X(1) X(2) X(3) X(4) X(5) X(7) X(8) X(9) X(10) X(12) X(13) X(16) X(17) X(31) X(48) X(49)
#define DEFINE(n)                                                                  \
  KEEP int same##n(const void *a, const void *b) { return !memcmp(a, b, n); }      \
  KEEP int order##n(const void *a, const void *b) { return memcmp(a, b, n); }
SIZES(DEFINE)

typedef unsigned long long u64;
KEEP int trailing(unsigned x) { return x ? __builtin_ctz(x) : 32; }
KEEP int leading(u64 x) { return x ? __builtin_clzll(x) : 64; }
KEEP u64 without(u64 x, int bit) { return x & ~(1ULL << bit); }
KEEP int signed_order(long long a, long long b) { return (a > b) - (a < b); }
KEEP double to_double(u64 x) { return x; }
KEEP int likely_case(int x) {
  switch (__builtin_expect(x, 3)) {
  case 1: return trailing(x + 7);
  case 2: return leading(x);
  case 3: return signed_order(x, 9);
  case 4: return without(x, 2);
  case 6: return 17;
  default: return 99;
  }
}

int main(void) {
  static unsigned char a[52], b[52];
  for (volatile int first = 1; first < 52; first++)
    for (int second = first; second < 52; second += 3)
      for (int high = 0; high < 2; high++) {
        a[first] = high ? 0x90 : 1, b[second] = 0x70;
#define CHECK(n)                                                                   \
  {                                                                                \
    int expected = order(a + 1, b + 1, n), found = order##n(a + 1, b + 1);         \
    if (same##n(a + 1, b + 1) != !expected || (found > 0) - (found < 0) != expected) return n; \
  }
        SIZES(CHECK)
        a[first] = b[second] = 0;
      }
  for (volatile int bit = 0; bit <= 64; bit++) {
    u64 x = bit < 64 ? 1ULL << bit : 0;
    if (trailing(x) != (bit < 32 ? bit : 32) || leading(x) != (x ? 63 - bit : 64)) return 100;
    if (x && without(~0ULL, bit) != ~x) return 101;
    if (signed_order(x, 0) != (bit < 63) - (bit == 63)) return 102;
  }
  volatile u64 tie = 0x8000000000000400, above = 0x8000000000000401;
  if (to_double(tie) != 0x1p63 || to_double(above) != 0x1.0000000000001p63) return 103;
  static const int results[] = {99, 3, 62, -1, 0, 99, 17, 99};
  for (volatile int x = 0; x < 8; x++)
    if (likely_case(x) != results[x]) return 104;
  return 0;
}
