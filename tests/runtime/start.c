/* The entry point and Linux's system calls. _start passes the initial stack (argc, then argv) to rt_start. */
#include <stdlib.h>
#include <unistd.h>

#if defined(__riscv)
enum { SYS_WRITE = 64, SYS_EXIT = 93 };

__asm__(".text; .globl _start; _start: mv a0, sp; tail rt_start");

static long sys(long number, long x, long y, long z) {
    register long n __asm__("a7") = number, a __asm__("a0") = x;
    register long b __asm__("a1") = y, c __asm__("a2") = z;
    __asm__ volatile("ecall" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
    return a;
}
#elif defined(__hexagon__)
enum { SYS_WRITE = 64, SYS_EXIT = 93 };

__asm__(".text\n.globl _start\n_start: { r0 = r29; jump rt_start }");

static long sys(long number, long x, long y, long z) {
    register long n __asm__("r6") = number, a __asm__("r0") = x;
    register long b __asm__("r1") = y, c __asm__("r2") = z;
    __asm__ volatile("trap0(#1)" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
    return a;
}
#elif defined(__x86_64__)
enum { SYS_WRITE = 1, SYS_EXIT = 60 };

__asm__(".text; .globl _start; _start: mov %rsp, %rdi; call rt_start");

static long sys(long number, long x, long y, long z) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(x), "S"(y), "d"(z) : "rcx", "r11", "memory");
    return number;
}
#elif defined(__aarch64__)
enum { SYS_WRITE = 64, SYS_EXIT = 93 };

__asm__(".text; .globl _start; _start: mov x0, sp; b rt_start");

static long sys(long number, long x, long y, long z) {
    register long n __asm__("x8") = number, a __asm__("x0") = x;
    register long b __asm__("x1") = y, c __asm__("x2") = z;
    __asm__ volatile("svc #0" : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory");
    return a;
}
#elif defined(__sparc__)
enum { SYS_WRITE = 4, SYS_EXIT = 1 };

/* argc lies above the window save area and the stack's bias; a callee needs room for its arguments too. */
#ifdef __arch64__
#define SYSTEM_CALL "ta 0x6d; bcs,a %%xcc, 1f"
__asm__(".text; .globl _start; _start: add %sp, 2047 + 128, %o0; call rt_start; sub %sp, 48, %sp");
#else
#define SYSTEM_CALL "ta 0x10; bcs,a 1f"
__asm__(".text; .globl _start; _start: add %sp, 64, %o0; call rt_start; sub %sp, 32, %sp");
#endif

static long sys(long number, long x, long y, long z) {
    register long n __asm__("g1") = number, a __asm__("o0") = x;
    register long b __asm__("o1") = y, c __asm__("o2") = z;
    /* The carry flag marks an error. */
    __asm__ volatile(SYSTEM_CALL "; neg %0; 1:"
                     : "+r"(a) : "r"(n), "r"(b), "r"(c) : "memory", "cc");
    return a;
}
#else
#error "unsupported target"
#endif

long write(int file, const void *bytes, size_t size) { return sys(SYS_WRITE, file, (long)bytes, size); }

void _exit(int status) {
    for (;;) sys(SYS_EXIT, status, 0, 0);
}

typedef void (*Constructor)(void);
extern Constructor __init_array_start[], __init_array_end[];
int main(int argc, char **argv);

void rt_start(long *stack) {
    for (Constructor *c = __init_array_start; c != __init_array_end; c++) (*c)();
    exit(main(stack[0], (char **)(stack + 1)));
}
