/* Does what its argument says: `echo`, `count`, `fault` or `misalign`. */

#if defined(__x86_64__)
enum { READ = 0, WRITE = 1, MMAP = 9, BRK = 12 };
#define CALL(n, a, b, c, d, e, f) NAME(n, "rax"); NAME(a, "rdi"); NAME(b, "rsi"); NAME(c, "rdx"); NAME(d, "r10"); NAME(e, "r8"); \
    NAME(f, "r9"); __asm__ volatile("syscall" : "+r"(n##_) : "r"(a##_), INPUTS : "rcx", "r11", "memory"); return n##_
#elif defined(__sparc__)
enum { READ = 3, WRITE = 4, MMAP = 71, BRK = 17 };
#define CALL(n, a, b, c, d, e, f) NAME(n, "g1"); NAME(a, "o0"); NAME(b, "o1"); NAME(c, "o2"); NAME(d, "o3"); NAME(e, "o4"); \
    NAME(f, "o5"); __asm__ volatile("ta %1" : "+r"(a##_) : "i"(sizeof n == 8 ? 0x6d : 0x10), "r"(n##_), INPUTS : "cc", "memory"); return a##_
#elif defined(__aarch64__)
enum { READ = 63, WRITE = 64, MMAP = 222, BRK = 214 };
#define CALL(n, a, b, c, d, e, f) NAME(n, "x8"); NAME(a, "x0"); NAME(b, "x1"); NAME(c, "x2"); NAME(d, "x3"); NAME(e, "x4"); \
    NAME(f, "x5"); __asm__ volatile("svc #0" : "+r"(a##_) : "r"(n##_), INPUTS : "memory"); return a##_
#else
enum { READ = 63, WRITE = 64, MMAP = 222, BRK = 214 };
#define CALL(n, a, b, c, d, e, f) NAME(n, "a7"); NAME(a, "a0"); NAME(b, "a1"); NAME(c, "a2"); NAME(d, "a3"); NAME(e, "a4"); \
    NAME(f, "a5"); __asm__ volatile("ecall" : "+r"(a##_) : "r"(n##_), INPUTS : "memory"); return a##_
#endif
#define NAME(x, name) register long x##_ __asm__(name) = x
#define INPUTS "r"(b_), "r"(c_), "r"(d_), "r"(e_), "r"(f_)

enum { READ_WRITE = 3, PRIVATE_ANONYMOUS = 0x22, SIZE = 100000 };

static long call(long n, long a, long b, long c, long d, long e, long f) { CALL(n, a, b, c, d, e, f); }

static int echo(void) {
    char *heap = (char *)call(BRK, 0, 0, 0, 0, 0, 0);
    if (call(BRK, (long)heap + SIZE, 0, 0, 0, 0, 0) != (long)heap + SIZE) return 1;
    char *mapped = (char *)call(MMAP, 0, SIZE, READ_WRITE, PRIVATE_ANONYMOUS, -1, 0), *text = heap + SIZE - 100;
    long count = call(READ, 0, (long)text, 100, 0, 0, 0);
    for (long i = 0; i < count; i++) mapped[i] = text[i] >= 'a' ? text[i] - 32 : text[i];
    call(WRITE, 1, (long)mapped, count, 0, 0, 0);
    return 42 + mapped[SIZE - 1];
}

__attribute__((noinline)) void step(volatile int *counter) { ++*counter; }
__attribute__((noinline)) int fault(long address) { return *(volatile int *)address; }

int main(int argc, char **argv) {
    if (*argv[1] == 'e') return echo();
    if (*argv[1] == 'f') return fault(8 * argc);
    if (*argv[1] == 'm') return fault((long)argv + 1);
    int counter = 0;
    for (int i = 0; i < 100; i++) step(&counter);
    return counter != 100;
}
