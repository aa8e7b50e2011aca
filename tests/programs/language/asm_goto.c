// Assembly that jumps to labels, with outputs that count on every way out.
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))

#if defined __x86_64__
#define STEP "incq %0; cmpq %1, %0; je %l[equal]; jg %l[above]"
#define MOVE "movq %1, %0"
#elif defined __aarch64__
#define STEP "add %0, %0, #1; cmp %0, %1; b.eq %l[equal]; b.gt %l[above]"
#define MOVE "mov %0, %1"
#endif

static volatile long sink;
__attribute__((noinline)) static void disturb(void) { sink = rand(); }

__attribute__((noinline)) static long step(long number, long limit) {
    long a = sink, b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, mark = 100;
    for (int trip = 0; trip < 2; trip++) {
#ifdef STEP
        asm goto(STEP : "+r"(number) : "r"(limit) : "cc" : equal, above);
#else
        asm goto("" :::: equal, above);
        if (++number == limit) goto equal;
        if (number > limit) goto above;
#endif
    }
    mark = 300;
    goto above;
equal:
    mark = 200;
above:
    disturb();
    return mark + number + a - b + c - d + e - f + g - a;
}

__attribute__((noinline)) static int without_inputs(void) {
    int unused;
    asm goto("" : "=r"(unused) ::: taken);
    return 1;
taken:
    return 2;
}

// Clang makes these outputs indirect.
__attribute__((noinline)) static int through_pointers(void) {
    _Complex float pair = 3 + 4i;
    int anywhere = 2;
#ifdef MOVE
    asm(MOVE : "=r"(pair) : "r"(0x4080000040400000));
#endif
    asm goto("" : "+g"(anywhere) ::: taken);
    return __real__ pair + __imag__ pair + anywhere;
taken:
    return 0;
}

int main(void) {
    CHECK(through_pointers() == 9);
    CHECK(without_inputs() == 1);
    CHECK(step(5, 0) == 106 && step(5, 6) == 206 && step(5, 7) == 207 && step(5, 8) == 307);
    return 0;
}
