/* Where x86-64's registers lie in a signal's context on Linux. */

#if !defined(__x86_64__) || !defined(__linux__)
#error "this runtime is for x86-64 Linux"
#endif

/* Bits of rflags. */
enum { TENON_STATE_cf = 0, TENON_STATE_pf = 2, TENON_STATE_zf = 6, TENON_STATE_sf = 7, TENON_STATE_of = 11 };
enum { TENON_DWARF_XMM0 = 17 };

static const int tenon_slots[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP,
                                  REG_R8,  REG_R9,  REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15};

static uintptr_t tenon_pc(tenon_context *context) { return (uintptr_t)context->uc_mcontext.gregs[REG_RIP]; }
static void tenon_go_to(tenon_context *context, uintptr_t address) {
    context->uc_mcontext.gregs[REG_RIP] = (greg_t)address;
}

static void tenon_call(tenon_context *context, uintptr_t return_address) {
    tenon_store((void *)(context->uc_mcontext.gregs[REG_RSP] -= 8), 8, return_address);
}
static uintptr_t tenon_return(tenon_context *context) {
    return (uintptr_t)tenon_load((void *)((context->uc_mcontext.gregs[REG_RSP] += 8) - 8), 8);
}

static tenon_bits tenon_get(tenon_context *context, int dwarf_number) {
    if (dwarf_number < TENON_DWARF_XMM0) return (uint64_t)context->uc_mcontext.gregs[tenon_slots[dwarf_number & 15]];
    return tenon_load(&context->uc_mcontext.fpregs->_xmm[dwarf_number - TENON_DWARF_XMM0], 16);
}
static void tenon_set(tenon_context *context, int dwarf_number, tenon_bits bits) {
    if (dwarf_number < TENON_DWARF_XMM0) context->uc_mcontext.gregs[tenon_slots[dwarf_number & 15]] = (greg_t)bits;
    else tenon_store(&context->uc_mcontext.fpregs->_xmm[dwarf_number - TENON_DWARF_XMM0], 16, bits);
}

static tenon_bits tenon_get_state(tenon_context *context, int state) {
    return (tenon_bits)(context->uc_mcontext.gregs[REG_EFL] >> state & 1);
}
static void tenon_set_state(tenon_context *context, int state, tenon_bits bits) {
    context->uc_mcontext.gregs[REG_EFL] ^= (greg_t)(tenon_get_state(context, state) ^ bits) << state;
}

static void tenon_enter(tenon_context *context) {
    __asm__ volatile("ldmxcsr %0; fldcw %1"
                     :
                     : "m"(context->uc_mcontext.fpregs->mxcsr), "m"(context->uc_mcontext.fpregs->cwd)
                     : "memory");
}
static void tenon_leave(tenon_context *context) {
    __asm__ volatile("stmxcsr %0" : "=m"(context->uc_mcontext.fpregs->mxcsr) : : "memory");
}

static tenon_bits tenon_cmpxchg_16(void *address, tenon_bits expected, tenon_bits fresh) {
    uint64_t low = (uint64_t)expected, high = (uint64_t)(expected >> 64);
    __asm__ volatile("lock cmpxchg16b %0"
                     : "+m"(*(tenon_bits *)address), "+a"(low), "+d"(high)
                     : "b"((uint64_t)fresh), "c"((uint64_t)(fresh >> 64))
                     : "memory", "cc");
    return (tenon_bits)high << 64 | low;
}
