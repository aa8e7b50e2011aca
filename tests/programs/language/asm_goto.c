// Assembly that jumps to labels, with outputs that count on every way out.
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : exit(__LINE__))

#if defined __x86_64__
#define STEP "incq %0; cmpq %1, %0; je %l[equal]; jg %l[above]"
#elif defined __aarch64__
#define STEP "add %0, %0, #1; cmp %0, %1; b.eq %l[equal]; b.gt %l[above]"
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

int main(void) {
    CHECK(without_inputs() == 1);
    CHECK(step(5, 0) == 106 && step(5, 6) == 206 && step(5, 7) == 207 && step(5, 8) == 307);
    return 0;
}
