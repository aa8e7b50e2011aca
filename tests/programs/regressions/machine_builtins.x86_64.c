// Builtins that become a few instructions in place of a call.
static char code[64];

__attribute__((noinline)) static unsigned long long now(void) { return __builtin_readcyclecounter(); }
__attribute__((noinline)) static void flush(void) { __builtin___clear_cache(code, code + sizeof code); }

__attribute__((target("rdrnd"))) static int is_random(void) {
  unsigned long long first = 0, second = 0;
  while (!__builtin_ia32_rdrand64_step(&first) || !__builtin_ia32_rdrand64_step(&second)) {}
  return first != second;
}

static double fraction(double x) {
  double whole;
  __builtin_ia32_emms();
  __asm__("fld %%st(0); frndint; fxch; fsub %%st(1), %%st" : "=t"(x), "=u"(whole) : "0"(x));
  return x;
}

int main(void) {
  if (fraction(2.25) != 0.25) return 3;
  if (!is_random()) return 2;
  unsigned long long start = now();
  flush();
  for (int tries = 0; tries < 1000000; tries++)
    if (now() > start) return start >> 20 == 0;
  return 1;
}
