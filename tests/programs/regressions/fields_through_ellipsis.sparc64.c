// Among the `...`, a structure's floats travel in integer registers, two fields to a word. `llc` misplaces some.
#include <stdarg.h>

typedef struct { float f; int i; } Mixed;
typedef struct { float a, b, c; } Three;

__attribute__((noinline)) static int agrees(int count, ...) {
    va_list list;
    va_start(list, count);
    int holds = 1;
    while (count--) {
        Mixed mixed = va_arg(list, Mixed);
        Three three = va_arg(list, Three);
        holds &= mixed.f == 1.5f && mixed.i == -7 && three.a == -2 && three.b == 3 && three.c == 4;
    }
    va_end(list);
    return holds;
}

int main(void) {
    Mixed mixed = {1.5f, -7};
    Three three = {-2, 3, 4};
    return !agrees(3, mixed, three, mixed, three, mixed, three);
}
