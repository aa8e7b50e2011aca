// Values pass unharmed through empty inline assembly, whatever place its constraints ask for.
#define CHECK(condition) if (!(condition)) return __LINE__
static volatile long seed = 41;
static volatile double half = 0.5;
static int global;

int main(void) {
  long a = seed, b = seed + 1, c = seed + 2, out;
  double d = half;
  __asm__ volatile("" : "+r"(a), "+m"(b), "+g"(c), "+x"(d));
  CHECK(a == 41 && b == 42 && c == 43 && d == 0.5);
  __asm__("" : "=&r"(out) : "0"(a), "r"(a), "i"(7), "n"(3), "X"(d), "rm"(b), "m"(c), "g"(&global));
  CHECK(out == 41);
  __asm__ volatile("" : "=a"(a), "=b"(b), "=c"(c) : "1"(a), "2"(b), "0"(c), "d"(out), "S"(out), "D"(1L));
  CHECK(a == 43 && b == 41 && c == 42);
  __asm__ volatile("" : "+r"(d) : : "rax", "rbx", "rcx", "r12", "r15", "xmm0", "xmm1", "cc", "memory");
  CHECK(d == 0.5 && a + b + c == 126);

  char small = seed;
  long double wide = half;
  unsigned __int128 pair = (unsigned __int128)seed << 64 | 5;
  __asm__ volatile("" : "+q"(small), "+t"(wide), "+A"(pair));
  CHECK(small == 41 && wide == 0.5L && pair >> 64 == 41 && (long)pair == 5);
  register long pinned __asm__("r10") = seed;
  __asm__ volatile("" : "+r"(pinned), "+rm"(small));
  CHECK(pinned == 41 && small == 41);
  return 0;
}
