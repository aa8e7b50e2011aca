/* Passes null to every function of null_check.ll and hard_checks.ll, and resumes through the fault map. It prints
   the kind of fault that each took, or 0 for none. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#ifdef __x86_64__
#define PC(context) (context)->uc_mcontext.gregs[REG_RIP]
#else
#define PC(context) (context)->uc_mcontext.pc
#endif

struct __attribute__((packed)) function {
    uint64_t address;
    uint32_t count, reserved;
    struct { uint32_t kind, access, handler; } faults[];
};

/* The link gives this name to the start of .llvm_faultmaps. */
extern const struct { uint8_t version, reserved[3]; uint32_t count; } fault_map;
static volatile int fault_kind, notes;

static void resume(int number, siginfo_t *info, void *context) {
    const struct function *function = (const void *)(&fault_map + 1);
    for (uint32_t left = fault_map.count; left > 0; left--) {
        for (uint32_t i = 0; i < function->count; i++) {
            if (function->address + function->faults[i].access == (uint64_t)PC((ucontext_t *)context)) {
                PC((ucontext_t *)context) = function->address + function->faults[i].handler;
                fault_kind = function->faults[i].kind;
                return;
            }
        }
        function = (const void *)(function->faults + function->count);
    }
    _Exit(3);
}

void note(void) { notes++; }

static int room[2049], *const words = room + 1, other;

#define CHECK(condition) ((condition) ? (void)0 : (printf("line %d: %s\n", __LINE__, #condition), exit(1)))
#define TRY(name, second, for_null, for_words)                      \
    do {                                                            \
        extern int name(int *, intptr_t);                           \
        for (int i = 0; i < 2048; i++)                              \
            words[i] = 100 + i;                                     \
        fault_kind = notes = other = 0;                             \
        CHECK(name(NULL, (intptr_t)(second)) == (for_null));        \
        CHECK(notes == 0 && other == 0);                            \
        printf("%s %d\n", #name, fault_kind);                       \
        CHECK(name(words, (intptr_t)(second)) == (for_words));      \
    } while (0)

int main(void) {
    CHECK(fault_map.version == 1);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = resume, .sa_flags = SA_SIGINFO}, NULL);
    TRY(implicit_load, 0, -1, 100);
    TRY(implicit_field, 0, -1, 132);
    TRY(implicit_last_word, 0, -1, 1123);
    TRY(implicit_add, 5, -1, 105);
    TRY(implicit_store, 5, -1, 0);
    CHECK(words[0] == 5);
    TRY(implicit_rmw, 5, -1, 0);
    CHECK(words[0] == 105);
    TRY(keep_far_offset, 0, -1, 1124);
    TRY(keep_variable_index, 3, -1, 103);
    TRY(keep_store_first, &other, -1, 100);
    TRY(keep_call_first, 0, -1, 100);
    TRY(keep_volatile_load, 0, -1, 100);
    TRY(keep_unmarked, 0, -1, 100);
    TRY(implicit_handler_reads, 7, 21, 108);
    TRY(implicit_with_frame, 7, 7, 108);
    TRY(implicit_in_loop, 3, -3, 303);
    TRY(implicit_swapped_load, 0, -1, 101 << 24);
    TRY(implicit_swapped_store, 1 << 24, -1, 0);
    CHECK(words[1] == 1);
    TRY(keep_negative_offset, 0, -1, 0);
    return 0;
}
