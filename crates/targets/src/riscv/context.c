/* Where RV64's registers lie in a signal's context on Linux. */

#if !defined(__riscv) || __riscv_xlen != 64 || !defined(__linux__)
#error "this runtime is for 64-bit RISC-V Linux"
#endif

/* The program counter has the place of the register that is always zero. */
enum { TENON_PC = 0, TENON_RA = 1, TENON_DWARF_F0 = 32 };

/* An f32 is valid only with ones above it. */
#define TENON_FILLS_WITH_ONES(dwarf_number) ((dwarf_number) >= TENON_DWARF_F0)

static uintptr_t tenon_pc(tenon_context *context) { return context->uc_mcontext.__gregs[TENON_PC]; }
static void tenon_go_to(tenon_context *context, uintptr_t address) { context->uc_mcontext.__gregs[TENON_PC] = address; }

static void tenon_call(tenon_context *context, uintptr_t return_address) {
    context->uc_mcontext.__gregs[TENON_RA] = return_address;
}
static uintptr_t tenon_return(tenon_context *context) { return context->uc_mcontext.__gregs[TENON_RA]; }

static tenon_bits tenon_get(tenon_context *context, int dwarf_number) {
    if (dwarf_number >= TENON_DWARF_F0) return context->uc_mcontext.__fpregs.__d.__f[dwarf_number - TENON_DWARF_F0];
    return dwarf_number == 0 ? 0 : context->uc_mcontext.__gregs[dwarf_number];
}
static void tenon_set(tenon_context *context, int dwarf_number, tenon_bits bits) {
    if (dwarf_number >= TENON_DWARF_F0) context->uc_mcontext.__fpregs.__d.__f[dwarf_number - TENON_DWARF_F0] = (uint64_t)bits;
    else if (dwarf_number != 0) context->uc_mcontext.__gregs[dwarf_number] = (uint64_t)bits;
}

/* There are no flags. */
static tenon_bits tenon_get_state(TENON_UNUSED tenon_context *context, TENON_UNUSED int state) { return 0; }
static void tenon_set_state(TENON_UNUSED tenon_context *context, TENON_UNUSED int state, TENON_UNUSED tenon_bits bits) {}

static void tenon_enter(TENON_UNUSED tenon_context *context) {
#ifdef __riscv_flen
    __asm__ volatile("fscsr %0" : : "r"(context->uc_mcontext.__fpregs.__d.__fcsr) : "memory");
#endif
}
static void tenon_leave(TENON_UNUSED tenon_context *context) {
#ifdef __riscv_flen
    __asm__ volatile("frcsr %0" : "=r"(context->uc_mcontext.__fpregs.__d.__fcsr) : : "memory");
#endif
}

/* No instruction does this, so one lock serves all that come here. */
static tenon_bits tenon_cmpxchg_16(void *address, tenon_bits expected, tenon_bits fresh) {
    static int is_taken;
    while (__atomic_exchange_n(&is_taken, 1, __ATOMIC_SEQ_CST)) {}
    tenon_bits old = tenon_load(address, 16);
    if (old == expected) tenon_store(address, 16, fresh);
    __atomic_store_n(&is_taken, 0, __ATOMIC_SEQ_CST);
    return old;
}
