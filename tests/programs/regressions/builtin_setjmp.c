// A jump back must find the caller's preserved registers as they were, whatever the functions in between did to them.
static void *buffer[5];
static volatile long seed = 3;

__attribute__((noinline)) static long jump(int depth) {
  long a = seed, b = seed, c = seed, d = seed, e = seed, f = seed;
  if (depth == 0) __builtin_longjmp(buffer, 1);
  return ((((jump(depth - 1) * a + b) * c + d) * e) ^ f) + seed;
}

__attribute__((noinline)) static int land(int length) {
  volatile char dynamic[length];
  dynamic[length - 1] = 42;
  if (__builtin_setjmp(buffer)) return dynamic[length - 1];
  return jump(seed);
}

int main(void) {
  long a = seed + 1, b = seed + 2, c = seed + 3, d = seed + 4, e = seed + 5;
  long landed = land(seed * 10);
  return ((((landed * a + b) * c + d) * e)) != ((42 * 4 + 5) * 6 + 7) * 8;
}
