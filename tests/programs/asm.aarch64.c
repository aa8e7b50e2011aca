// Inline assembly as AArch64 programs write it, and frames that no displacement spans.
#include <stdint.h>

typedef __attribute__((vector_size(16))) int32_t Vector;
#define EXPECT(condition) do { if (!(condition)) return __LINE__; } while (0)

static long process(void) {
    register long number __asm__("x8") = 172, result __asm__("x0");
    __asm__ volatile("svc #0" : "=r"(result) : "r"(number) : "memory");
    return result;
}

static void add_exclusively(int *p, int n) {
    int value, status;
    __asm__ volatile("1: ldaxr %w0, %2\n add %w0, %w0, %w3\n stlxr %w1, %w0, %2\n cbnz %w1, 1b\n dmb ishst"
                     : "=&r"(value), "=&r"(status), "+Q"(*p) : "Ir"(n) : "cc");
}

__attribute__((noinline)) static int far(int index) {
    volatile char near = 1, huge[70000];
    volatile int local = 2;
    huge[index] = 3, huge[69999] = 4;
    __asm__("ldr %w0, %1" : "=r"(index) : "m"(local));
    return near + local + huge[5] + huge[69999] + index;
}

int main(void) {
    int counters[2] = {1, 2};
    add_exclusively(&counters[1], 5);
    EXPECT(counters[1] == 7 && process() > 0 && far(5) == 12);

    uint64_t x = 0x1122334455667788, y, flags;
    __asm__("rev %0, %1; and %0, %0, #0xffffffff; mov x17, #0x10000; add %0, %0, x17" : "=r"(y) : "r"(x) : "x17");
    __asm__("cmp %1, %1; mrs %0, nzcv" : "=r"(flags) : "r"(x) : "cc");
    __asm__("lsl %x0, %x0, #%1" : "+r"(x) : "i"(8));
    EXPECT(y == 0x44342211 && flags == 0x60000000 && x == 0x2233445566778800);

    Vector a = {1, 2, 3, 4};
    double d = 2;
    __asm__("add %0.4s, %0.4s, %0.4s" : "+w"(a));
    __asm__("fmov d31, #1.5; fmul %d0, %d0, d31" : "+w"(d) : : "v31");
    EXPECT(a[3] == 8 && d == 3);
    return 0;
}
