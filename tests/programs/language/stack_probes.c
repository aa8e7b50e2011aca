// clang flags: -fstack-clash-protection
// However large a frame or an allocation is, it faults in the guard below the stack and never steps over it.
#define _GNU_SOURCE
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <ucontext.h>

enum { PAGE = 4096, BEYOND = 256 * PAGE, STACK = 16 * PAGE };

static char *memory, alternate[1 << 16];
static sigjmp_buf recovery;

__attribute__((noinline)) static int touch(volatile char *bytes) { return bytes[0] = 1; }

#define OPAQUE __attribute__((noinline))
OPAQUE static int fixed(int size) {
    char bytes[40 * PAGE + 100];
    return touch(bytes) + size;
}
OPAQUE static int aligned(int size) {
    _Alignas(8 * PAGE) char bytes[20 * PAGE];
    return touch(bytes) + size;
}
OPAQUE static int dynamic(int size) {
    char bytes[size];
    return touch(bytes) + size;
}

static int (*const functions[])(int) = {fixed, aligned, dynamic};
static volatile int chosen;

static void overflow(void) {
    functions[chosen](50 * PAGE + 7);
    exit(1);
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    if ((unsigned long)((char *)info->si_addr - (memory + BEYOND)) >= PAGE) _Exit(2);
    siglongjmp(recovery, 1);
}

int main(void) {
    memory = mmap(0, BEYOND + PAGE + STACK, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(memory + BEYOND, PAGE, PROT_NONE);
    sigaltstack(&(stack_t){.ss_sp = alternate, .ss_size = sizeof alternate}, 0);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK}, 0);
    for (; chosen < 3; chosen++) {
        if (functions[chosen](3 * PAGE + 5) != 3 * PAGE + 6) return 3;
        static ucontext_t context;
        getcontext(&context);
        context.uc_stack = (stack_t){.ss_sp = memory + BEYOND + PAGE, .ss_size = STACK};
        makecontext(&context, overflow, 0);
        if (!sigsetjmp(recovery, 1)) setcontext(&context);
    }
    return 0;
}
