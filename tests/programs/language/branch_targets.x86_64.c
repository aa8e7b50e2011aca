// clang flags: -fcf-protection=full
// Wherever an indirect jump or call may land there is an `endbr64`.
#include <setjmp.h>
#include <string.h>

static int is_marked(const void *code) { return memcmp(code, "\xf3\x0f\x1e\xfa", 4) == 0; }

__attribute__((returns_twice, noinline)) int returns_to_mark(void) { return is_marked(__builtin_return_address(0)); }

int main(int count, char **arguments) {
    static void *const labels[] = {&&first, &&second};
    if (!is_marked(main) || !is_marked(labels[count - 1]) || !is_marked(labels[count])) return 1;
    goto *labels[count];
first:
    return 2;
second:
    return !returns_to_mark();
}
