// Inline assembly whose statements each stand on their own.
#include <cpuid.h>
#include <pthread.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#define CHECK(truth) do { if (!(truth)) return __LINE__; } while (0)

long counter = 40;
static volatile unsigned seed = 0x12345678;

static int operands(void) {
  unsigned x = seed, y, z;
  __asm__("addl %2, %0" : "=r"(y) : "0"(x), "i"(5) : "cc");
  CHECK(y == 0x1234567d);
  __asm__("mov %1, %0; shl $4, %0; sub %1, %0" : "=&r"(y) : "r"(x));
  CHECK(y == x * 15);
  __asm__("lock; xaddq %0, %1" : "=r"(*(long[]){0}), "+m"(counter) : "0"(2L));
  CHECK(counter == 42);
  __asm__("xchgb %b0, %h0" : "=Q"(y) : "0"(x));
  CHECK(y == 0x12347856);
  __asm__("movzwl %w1, %0; leal %c2(%q0,%q0), %0; addl $%n2, %0" : "=r"(y) : "r"(x), "n"(3));
  CHECK(y == 2 * 0x5678);
  __asm__("{movl %1, %0|mov %0, %1}" : "=r"(z) : "rm"(x));
  CHECK(z == x);
  uint64_t low, high, pair[2] = {7, 9};
  __asm__("mulq %3" : "=a"(low), "=d"(high) : "a"(1ULL << 63), "rm"((uint64_t)x) : "cc");
  CHECK(low == 0 && high == x / 2);
  __asm__("movq %H1, %0" : "=r"(high) : "o"(pair));
  CHECK(high == 9);
  double root;
  __asm__("sqrtsd %1, %0" : "=x"(root) : "x"(x * 0.0 + 81));
  CHECK(root == 9);
  return 0;
}

static int flags(void) {
  unsigned long bits = seed;
  _Bool was;
  int is_less, is_equal;
  __asm__("btsq %2, %1" : "=@ccc"(was), "+m"(bits) : "Jr"(40L));
  CHECK(!was && bits >> 40 == 1);
  __asm__("cmpl %3, %2" : "=@ccl"(is_less), "=@ccz"(is_equal) : "r"(seed), "r"(0x7fffffff));
  CHECK(is_less == 1 && is_equal == 0);
  return 0;
}

static int labels(void) {
  long sum = 0, count = 10;
  __asm__(".p2align 4\n1: add %1, %0\n dec %1\n jnz 1b\n jmp .Ldone%=\n ud2\n.Ldone%=:" : "+r"(sum), "+r"(count));
  CHECK(sum == 55);
  __asm__(".rept 3\n incq %0\n .endr\n .p2align 5\n .byte 0x90" : "+r"(sum));
  CHECK(sum == 58);
  __asm__("sub $128, %%rsp\n call 1f\n1: pop %0\n add $128, %%rsp\n lea 1b(%%rip), %1" : "=r"(sum), "=r"(count));
  CHECK(sum == count);
  return 0;
}

static int machine(void) {
  unsigned a, b, c, d;
  CHECK(__get_cpuid(1, &a, &b, &c, &d) && (d & bit_SSE2));
  __asm__ volatile("lfence; rdtsc; pause; mfence" : "=a"(a), "=d"(d));
  CHECK(a | d);
  long result, self;
  __asm__ volatile("syscall" : "=a"(result) : "a"(39L) : "rcx", "r11", "memory");
  CHECK(result == getpid());
  __asm__("mov %%fs:0x10, %0" : "=r"(self));
  CHECK(self == (long)pthread_self());
  char buffer[9] = {0}, *to = buffer;
  long count = 8;
  __asm__ volatile("rep stosb" : "+D"(to), "+c"(count) : "a"('x') : "memory");
  CHECK(!strcmp(buffer, "xxxxxxxx") && to == buffer + 8);
  return 0;
}

int main(void) {
  int (*volatile parts[])(void) = {operands, flags, machine};
  int line = labels();
  for (int part = 0; part < 3 && !line; part++) line = parts[part]();
  return line;
}
