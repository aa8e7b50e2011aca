// Builtins that become a few instructions in place of a call.
static char code[64];

__attribute__((noinline)) static unsigned long long now(void) { return __builtin_readcyclecounter(); }
__attribute__((noinline)) static void flush(void) { __builtin___clear_cache(code, code + sizeof code); }

int main(void) {
  unsigned long long start = now();
  flush();
  for (int tries = 0; tries < 1000000; tries++)
    if (now() > start) return start >> 20 == 0;
  return 1;
}
