// Assembly that has a meaning only within the whole module: definitions, macros and other sections.
__asm__(".macro times value, factor=2\n imul $\\factor, \\value\n .endm\n"
        ".text\n .globl triple\n .type triple, @function\n"
        "triple: .cfi_startproc\n mov %edi, %eax\n times %eax, 3\n ret\n .cfi_endproc\n .size triple, .-triple\n"
        ".intel_syntax noprefix\n .globl second\n"
        "second: mov eax, dword ptr [4*rsi + rdi - 4]\n ret\n .att_syntax\n");

int triple(int), second(const int *, long);
extern const int __start_marks[], __stop_marks[];
extern int absent __attribute__((weak));

static inline __attribute__((always_inline)) int marked(int x) {
  __asm__ volatile("1: times %0\n .pushsection marks, \"a\"\n .long 2f - 1b\n .popsection\n2:" : "+a"(x));
  return x;
}

int main(void) {
  static const int numbers[] = {5, 6, 7};
  if (triple(14) != 42 || second(numbers, 2) != 6) return 1;
  if (marked(marked(3)) != 12 || &absent) return 2;
  return __stop_marks - __start_marks != 2 || __start_marks[1] != 3;
}
