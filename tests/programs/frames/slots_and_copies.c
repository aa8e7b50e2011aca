// Locals share memory only when they may, and structures of any size travel by value.
#include <stdint.h>
#define NOINLINE __attribute__((noinline))
#define CHECK(condition) if (!(condition)) return __LINE__
static volatile int one = 1;

NOINLINE void fill(char *p, int size, int value) { while (size--) ((volatile char *)p)[size] = value + size; }
NOINLINE int holds(const char *p, int size, int value) {
  while (size--) if (((volatile const char *)p)[size] != (char)(value + size)) return 0;
  return 1;
}

NOINLINE int scopes(int rounds) {
  char whole[50];
  fill(whole, 50, 1);
  for (int i = 0; i < rounds; i++) {
    char outer[30];
    fill(outer, 30, 2);
    if (i & 1) {
      _Alignas(16) char odd[100];
      fill(odd, 100, 3);
      CHECK(holds(odd, 100, 3) && (uintptr_t)odd % 16 == 0);
    } else {
      char even[7], also[200];
      fill(even, 7, 4), fill(also, 200, 5);
      CHECK(holds(even, 7, 4) && holds(also, 200, 5));
    }
    CHECK(holds(outer, 30, 2));
  }
  return !holds(whole, 50, 1);
}

struct odd { char bytes[23]; };
struct huge { char bytes[1001]; };
struct aligned { _Alignas(64) char bytes[64]; };
NOINLINE int takes(int first, struct odd a, struct huge b, long double x, struct aligned c, int last) {
  CHECK(holds(a.bytes, 23, 6) && holds(b.bytes, 1001, 7) && holds(c.bytes, 64, 8));
  return first != 1 || x != 2.5L || last != 3;
}
NOINLINE _Complex long double turned(_Complex long double z) { return __builtin_complex(-__imag__ z, __real__ z); }

int main(void) {
  CHECK(!scopes(one + 3));
  struct odd a;
  struct huge b;
  struct aligned c;
  fill(a.bytes, 23, 6), fill(b.bytes, 1001, 7), fill(c.bytes, 64, 8);
  CHECK(!takes(one, a, b, one + 1.5L, c, 3));
  char sized[one + 40];
  fill(sized, 41, 9);
  CHECK(!takes(one, a, b, 2.5L, c, 3) && holds(sized, 41, 9));
  _Complex long double (*volatile turn)(_Complex long double) = turned;
  for (int i = 0; i < 9; i++) turn(1);
  _Complex long double z = turn(__builtin_complex(2.0L, 3.0L));
  CHECK(__real__ z == -3 && __imag__ z == 2);
  return 0;
}
