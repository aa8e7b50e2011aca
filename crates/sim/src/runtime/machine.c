/* One instruction that is being executed. An operand is a register's place in `tenon_registers`, or else its value. */
struct tenon_step {
    tenon_context *context;
    uint64_t operands[TENON_OPERANDS];
    uintptr_t next;
};

/* `execute` returns false if the instruction says to trap. */
struct tenon_instruction {
    const char *name;
    bool (*execute)(struct tenon_step *step);
};

static __thread tenon_bits tenon_own_registers[sizeof tenon_registers / sizeof *tenon_registers];

TENON_HELPER tenon_bits tenon_read(struct tenon_step *step, uint64_t id, unsigned w) {
    const struct tenon_register *it = &tenon_registers[id];
    tenon_bits bits = it->dwarf_number < 0 ? tenon_own_registers[id] : tenon_get(step->context, it->dwarf_number);
    for (int part = 0; part < it->parts.count; part++) {
        unsigned each = w / (unsigned)it->parts.count;
        bits |= tenon_read(step, (uint64_t)tenon_members[it->parts.first + part].id, each) << (unsigned)part * each;
    }
    return bits & tenon_mask(w);
}

TENON_HELPER void tenon_write(struct tenon_step *step, uint64_t id, unsigned w, tenon_bits bits) {
    const struct tenon_register *it = &tenon_registers[id];
    for (int part = 0; part < it->parts.count; part++) {
        unsigned each = w / (unsigned)it->parts.count;
        tenon_bits own = bits >> (unsigned)part * each & tenon_mask(each);
        tenon_write(step, (uint64_t)tenon_members[it->parts.first + part].id, each, own);
    }
    if (it->parts.count || it->is_zero) return;
    if (w < it->clears_above) bits |= tenon_read(step, id, 128) & ~tenon_mask((w + 7) / 8 * 8);
#ifdef TENON_FILLS_WITH_ONES
    if (TENON_FILLS_WITH_ONES(it->dwarf_number)) bits |= ~tenon_mask(w);
#endif
    if (it->dwarf_number < 0) tenon_own_registers[id] = bits;
    else tenon_set(step->context, it->dwarf_number, bits);
}

/* As in hardware, the instruction runs again if a handler returns. */
TENON_HELPER bool tenon_division_fails(struct tenon_step *step) {
    step->next = tenon_pc(step->context);
    struct sigaction action;
    sigset_t only;
    sigaction(SIGFPE, NULL, &action);
    if (action.sa_handler == SIG_IGN) signal(SIGFPE, SIG_DFL);
    sigemptyset(&only);
    sigaddset(&only, SIGFPE);
    sigprocmask(SIG_UNBLOCK, &only, NULL);
    raise(SIGFPE);
    return true;
}

TENON_HELPER void tenon_missing(const char *instruction, const char *prototype) {
    fprintf(stderr, "error: `%s` is opaque, so running it takes a function that is not linked in: %s\n", instruction,
            prototype);
    abort();
}
