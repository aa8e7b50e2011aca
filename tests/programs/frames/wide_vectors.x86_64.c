// 256-bit vectors in calls to and from clang's code, in frames, and in inline assembly.
// clang flags: -mavx2
// partner flags: -mavx2 -DPARTNER
#include <stdarg.h>
#include <string.h>

typedef int Wide __attribute__((vector_size(32)));
#define TEN Wide a, Wide b, Wide c, Wide d, Wide e, Wide f, Wide g, Wide h, float odd, Wide i
#define CALLEES(whose) \
    __attribute__((noinline)) Wide whose##_many(TEN) { return a + b + c + d + e + f + g - h * i + (int)odd; } \
    __attribute__((noinline)) Wide whose##_unnamed(int n, ...) { \
        va_list list; \
        va_start(list, n); \
        Wide first = va_arg(list, Wide); \
        int between = va_arg(list, double); \
        Wide second = va_arg(list, Wide); \
        va_end(list); \
        return first * between + second + n; \
    }
#define CALLS(whose, x) (whose##_many(x, x, x, x, x, x, x, x + 1, 3, x + 2) ^ whose##_unnamed(1, x, 5.0, x + 4))

Wide our_many(TEN), their_many(TEN), our_unnamed(int, ...), their_unnamed(int, ...), through_ours(Wide);

#ifdef PARTNER
CALLEES(their)
Wide through_ours(Wide x) { return CALLS(our, x); }
#else
CALLEES(our)
static volatile Wide input = {1, 2, 3, 4, 5, 6, 7, 8};
static char *volatile escaped;

int main(int count, char **words) {
    Wide x = input, doubled;
    char dynamic[count + 7];
    escaped = dynamic;
    __asm__("vpaddd %1, %1, %0" : "=x"(doubled) : "x"(x) : "ymm0");
    Wide expected = (7 * x - (x + 1) * (x + 2) + 3) ^ (3 * doubled + 5);
    Wide results[] = {CALLS(their, x), CALLS(our, x), through_ours(x)};
    for (int i = 0; i < 3; i++)
        if (memcmp(&results[i], &expected, sizeof expected)) return 1 + i;
    return 0;
}
#endif
