// As many kinds of instruction, constant and attribute as C can ask for.
#include <stdarg.h>

typedef int quad __attribute__((vector_size(16)));
struct big { long a[5]; char tag; struct big *next; };
struct __attribute__((packed)) tight { char c; int i; };

__asm__(".globl marker");
const char text[] = "caf\xc3\xa9 \"\\\n";
struct big chain[2] = {{{1, -2}, 'x', &chain[1]}, {.next = chain}};
struct tight tight = {1, -7};
long double tenth = 0.1L;
__float128 third = 1 / 3.0Q;
float ratios[] = {0.1f, -2.5f, __builtin_nanf("3"), __builtin_inff()};
__int128 wide = -((__int128)1 << 70);
_Thread_local int counter __attribute__((tls_model("initial-exec")));
int placed __attribute__((section(".mine"), aligned(64), visibility("hidden"), used)) = 3;
extern int optional __attribute__((weak));
extern int other_name __attribute__((alias("placed")));

int print(const char *, ...);
_Noreturn void stop(void) __attribute__((cold));
signed char narrow(unsigned short, struct big);
__attribute__((constructor)) static void start(void) { print("%p", &optional); }
static void *resolve(void) { return start; }
void chosen(void) __attribute__((ifunc("resolve")));

struct big copy(struct big value, int count) {
    char buffer[count];
    __builtin_memset(buffer, 1, count);
    if (__builtin_expect(narrow(count, value) < 0, 0)) stop();
    print(buffer, tenth, third, (long)&placed + counter);
    return *value.next;
}

int dispatch(const unsigned char *code) {
    static void *const targets[] = {&&add, &&end};
    static const int distances[] = {&&end - &&add};
    int total = distances[*code];
add:
    switch (*code) {
    case 1: case 2: total += print("a"); break;
    case 200: total *= 3;
    }
    goto *targets[*code++];
end:
    return total;
}

double sum(int count, ...) {
    va_list list, again;
    va_start(list, count);
    va_copy(again, list);
    double total = 0;
    while (count--) total += __builtin_fabs(va_arg(again, double)) * 1.5 - __builtin_floor(total);
    va_end(list);
    return -total;
}

int atomics(int *place, long a, long b) {
    int expected = __atomic_load_n(place, __ATOMIC_ACQUIRE);
    __atomic_signal_fence(__ATOMIC_SEQ_CST);
    __atomic_store_n(place, __atomic_fetch_nand(place, 2, __ATOMIC_ACQ_REL), __ATOMIC_RELEASE);
    __builtin_prefetch(place, 1, 2);
    if (__builtin_mul_overflow(a, b, &a)) __builtin_trap();
    return __atomic_compare_exchange_n(place, &expected, a, 1, __ATOMIC_RELEASE, __ATOMIC_ACQUIRE);
}

quad lanes(quad a, quad b, unsigned *words, int count) {
    for (int i = 0; i < count; i++) a[1] += words[i] >> 3 | words[i] << 29;
    return (__builtin_shufflevector(a, b, 7, -1, 0, 2) > b) * (quad){1, 2, 3, 4} + __builtin_clz(count);
}

int assembly(int value) {
    __asm__ volatile("" : "+r"(value), "=m"(placed) : : "memory");
    __asm__ goto("" : : "r"(value) : : away);
    return value;
away:
    return wide / value;
}
