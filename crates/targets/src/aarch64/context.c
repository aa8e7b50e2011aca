/* Where AArch64's registers lie in a signal's context on Linux. */

#if !defined(__aarch64__) || !defined(__linux__)
#error "this runtime is for AArch64 Linux"
#endif

/* Bits of the process state. */
enum { TENON_STATE_vf = 28, TENON_STATE_cf = 29, TENON_STATE_zf = 30, TENON_STATE_nf = 31 };
enum { TENON_DWARF_LINK = 30, TENON_DWARF_SP, TENON_DWARF_V0 = 64 };

/* Other registers are in a list of records. Each starts with a tag and its size, and has its vectors at one offset. */
enum { TENON_SIMD = 0x46508001, TENON_SCALABLE = 0x53564501, TENON_CONTINUED = 0x45585401 };
enum { TENON_FPSR = 8, TENON_FPCR = 12, TENON_VECTOR_LENGTH = 8, TENON_VECTORS = 16 };

static char *tenon_record(tenon_context *context, uint32_t wanted) {
    char *record = (char *)context->uc_mcontext.__reserved;
    for (uint32_t tag; (tag = (uint32_t)tenon_load(record, 4)) != wanted;) {
        if (tag == 0) return NULL;
        if (tag == TENON_CONTINUED) record = (char *)tenon_pointer(tenon_load(record + 8, 8));
        else record += (size_t)tenon_load(record + 4, 4);
    }
    return record;
}

static uintptr_t tenon_pc(tenon_context *context) { return context->uc_mcontext.pc; }
static void tenon_go_to(tenon_context *context, uintptr_t address) { context->uc_mcontext.pc = address; }

static void tenon_call(tenon_context *context, uintptr_t return_address) {
    context->uc_mcontext.regs[TENON_DWARF_LINK] = return_address;
}
static uintptr_t tenon_return(tenon_context *context) { return context->uc_mcontext.regs[TENON_DWARF_LINK]; }

static tenon_bits tenon_get(tenon_context *context, int dwarf_number) {
    if (dwarf_number < TENON_DWARF_SP) return context->uc_mcontext.regs[dwarf_number];
    if (dwarf_number == TENON_DWARF_SP) return context->uc_mcontext.sp;
    return tenon_load(tenon_record(context, TENON_SIMD) + TENON_VECTORS + 16 * (dwarf_number - TENON_DWARF_V0), 16);
}
static void tenon_set(tenon_context *context, int dwarf_number, tenon_bits bits) {
    if (dwarf_number < TENON_DWARF_SP) context->uc_mcontext.regs[dwarf_number] = (uint64_t)bits;
    else if (dwarf_number == TENON_DWARF_SP) context->uc_mcontext.sp = (uint64_t)bits;
    else {
        size_t number = (size_t)(dwarf_number - TENON_DWARF_V0);
        tenon_store(tenon_record(context, TENON_SIMD) + TENON_VECTORS + 16 * number, 16, bits);
        /* A scalable register starts with the same bits, and QEMU restores them from there. */
        char *scalable = tenon_record(context, TENON_SCALABLE);
        if (scalable && tenon_load(scalable + 4, 4) > TENON_VECTORS)
            tenon_store(scalable + TENON_VECTORS + (size_t)tenon_load(scalable + TENON_VECTOR_LENGTH, 2) * number, 16, bits);
    }
}

static tenon_bits tenon_get_state(tenon_context *context, int state) { return context->uc_mcontext.pstate >> state & 1; }
static void tenon_set_state(tenon_context *context, int state, tenon_bits bits) {
    context->uc_mcontext.pstate ^= (uint64_t)(tenon_get_state(context, state) ^ bits) << state;
}

static void tenon_enter(tenon_context *context) {
    const char *simd = tenon_record(context, TENON_SIMD);
    uint64_t control = (uint64_t)tenon_load(simd + TENON_FPCR, 4), status = (uint64_t)tenon_load(simd + TENON_FPSR, 4);
    __asm__ volatile("msr fpcr, %0; msr fpsr, %1" : : "r"(control), "r"(status) : "memory");
}
static void tenon_leave(tenon_context *context) {
    uint64_t status;
    __asm__ volatile("mrs %0, fpsr" : "=r"(status) : : "memory");
    tenon_store(tenon_record(context, TENON_SIMD) + TENON_FPSR, 4, status);
}

static tenon_bits tenon_cmpxchg_16(void *address, tenon_bits expected, tenon_bits fresh) {
    return __sync_val_compare_and_swap((tenon_bits *)address, expected, fresh);
}
