static uint64_t tenon_counts[sizeof tenon_instructions / sizeof *tenon_instructions];
static struct sigaction tenon_previous;

/* How often the instruction of this name has run so far, in all threads. */
uint64_t tenon_count(const char *instruction);
__attribute__((weak)) uint64_t tenon_count(const char *instruction) {
    for (int number = 0; tenon_instructions[number].name; number++)
        if (!strcmp(tenon_instructions[number].name, instruction))
            return __atomic_load_n(&tenon_counts[number], __ATOMIC_RELAXED);
    return 0;
}

/* Does with a signal what would have been done without this file. */
static void tenon_pass_on(siginfo_t *info, void *context) {
    struct sigaction action = tenon_previous;
    if (action.sa_handler == SIG_IGN && info->si_code <= 0) return;
    if (action.sa_handler == SIG_IGN || action.sa_handler == SIG_DFL) {
        signal(SIGILL, SIG_DFL);
        /* An illegal instruction traps again by itself. */
        if (info->si_code <= 0) raise(SIGILL);
        return;
    }
    if ((unsigned)action.sa_flags & SA_RESETHAND) tenon_previous.sa_handler = SIG_DFL;
    sigprocmask(SIG_BLOCK, &action.sa_mask, NULL);
    if (action.sa_flags & SA_SIGINFO) action.sa_sigaction(SIGILL, info, context);
    else action.sa_handler(SIGILL);
}

static void tenon_handle(TENON_UNUSED int number, siginfo_t *info, void *context) {
    int saved_errno = errno;
    struct tenon_step step;
    step.context = (tenon_context *)context;
    /* A signal that a program sent has a code of at most 0. */
    int found = info->si_code > 0 ? tenon_decode(&step) : -1;
    if (found >= 0) {
        __atomic_fetch_add(&tenon_counts[found], 1, __ATOMIC_RELAXED);
        tenon_enter(step.context);
        if (tenon_instructions[found].execute(&step)) tenon_go_to(step.context, step.next);
        else found = -1;
        tenon_leave(step.context);
    }
    errno = saved_errno;
    if (found < 0) tenon_pass_on(info, context);
}

/* Before the program's own constructors, which may use the instructions too. */
__attribute__((constructor(101))) static void tenon_install(void) {
    struct sigaction action;
    sigaction(SIGILL, NULL, &tenon_previous);
    memset(&action, 0, sizeof action);
    action.sa_sigaction = tenon_handle;
    /* An opaque function, or another signal's handler, may trap in its turn. */
    action.sa_flags = SA_SIGINFO | SA_NODEFER | (tenon_previous.sa_flags & SA_ONSTACK);
    sigaction(SIGILL, &action, NULL);
}

__attribute__((destructor(101))) static void tenon_report(void) {
    const char *wanted = getenv("TENON_COUNTS");
    if (!wanted || !*wanted || !strcmp(wanted, "0")) return;
    fflush(stdout);
    for (int number = 0; tenon_instructions[number].name; number++) {
        unsigned long long count = __atomic_load_n(&tenon_counts[number], __ATOMIC_RELAXED);
        fprintf(stderr, "%s: %llu\n", tenon_instructions[number].name, count);
    }
}

#ifdef __cplusplus
}
#endif
