// clang flags: -finstrument-functions-after-inlining
#define QUIET __attribute__((no_instrument_function, noinline))

static void *volatile last_function, *volatile last_caller;
static volatile int depth, deepest;

QUIET void __cyg_profile_func_enter(void *function, void *caller) {
    if (++depth > deepest) deepest = depth;
}
QUIET void __cyg_profile_func_exit(void *function, void *caller) {
    depth--, last_function = function, last_caller = caller;
}

__attribute__((noinline)) static void *leaf(void) { return __builtin_return_address(0); }
__attribute__((noinline)) static void *middle(void) { return leaf(); }

QUIET int main(void) {
    void *(*volatile call)(void) = leaf;
    if (call() != last_caller || last_function != leaf) return 1;
    call = middle;
    call();
    return !(depth == 0 && deepest == 2 && last_function == middle);
}
