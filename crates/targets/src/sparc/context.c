/* Where SPARC V9's registers lie in a signal's frame on Linux. A handler's third argument is no `ucontext_t` here: it
 * points at the frame's `info`. */

#if !defined(__sparc__) || !defined(__arch64__) || !defined(__linux__)
#error "this runtime is for 64-bit SPARC Linux"
#endif

struct tenon_frame {
    uint64_t window[16], arguments[8];
    siginfo_t info;
    uint64_t registers[16], tstate, pc, npc;
    uint32_t y, magic;
    struct { uint32_t singles[64]; uint64_t fsr; } *fpu;
};

/* Bits of tstate, and then what lies elsewhere. */
enum { TENON_STATE_icc_c = 32, TENON_STATE_icc_v = 33, TENON_STATE_icc_z = 34, TENON_STATE_icc_n = 35 };
enum { TENON_STATE_xcc_c = 36, TENON_STATE_xcc_v = 37, TENON_STATE_xcc_z = 38, TENON_STATE_xcc_n = 39 };
enum { TENON_STATE_fcc_less = 10, TENON_STATE_fcc_greater = 11, TENON_STATE_y = 64 };
enum { TENON_SP = 14, TENON_O7 = 15, TENON_L0 = 16, TENON_F0 = 32, TENON_F32 = 72, TENON_STACK_BIAS = 2047 };

static struct tenon_frame *tenon_frame(tenon_context *context) {
    return (struct tenon_frame *)((uintptr_t)context - __builtin_offsetof(struct tenon_frame, info));
}

static uintptr_t tenon_pc(tenon_context *context) { return tenon_frame(context)->pc; }

/* The instruction may have been in a delay slot. */
static void tenon_go_to(tenon_context *context, uintptr_t address) {
    struct tenon_frame *frame = tenon_frame(context);
    if (address == frame->pc) return;
    frame->pc = address == frame->pc + 4 ? frame->npc : address;
    frame->npc = frame->pc + 4;
}

static void tenon_call(tenon_context *context, uintptr_t return_address) {
    tenon_frame(context)->registers[TENON_O7] = return_address - 8;
}
static uintptr_t tenon_return(tenon_context *context) { return tenon_frame(context)->registers[TENON_O7] + 8; }

/* The frame has no floating-point registers until the program has used one. */
static uint32_t *tenon_float(struct tenon_frame *frame, int dwarf_number) {
    static __thread uint32_t unused[2];
    if (!frame->fpu) return unused;
    return &frame->fpu->singles[dwarf_number < TENON_F32 ? dwarf_number - TENON_F0 : 32 + 2 * (dwarf_number - TENON_F32)];
}

static tenon_bits tenon_get(tenon_context *context, int dwarf_number) {
    struct tenon_frame *frame = tenon_frame(context);
    if (dwarf_number >= TENON_F0) return tenon_load(tenon_float(frame, dwarf_number), dwarf_number < TENON_F32 ? 4 : 8);
    if (dwarf_number >= TENON_L0) return frame->window[dwarf_number - TENON_L0];
    return dwarf_number == 0 ? 0 : frame->registers[dwarf_number];
}

static void tenon_set(tenon_context *context, int dwarf_number, tenon_bits bits) {
    struct tenon_frame *frame = tenon_frame(context);
    if (dwarf_number >= TENON_F0) {
        tenon_store(tenon_float(frame, dwarf_number), dwarf_number < TENON_F32 ? 4 : 8, bits);
    } else if (dwarf_number >= TENON_L0) {
        /* Linux reloads the window from the program's own frame, and QEMU from the signal's. */
        uint64_t *own = (uint64_t *)(frame->registers[TENON_SP] + TENON_STACK_BIAS);
        own[dwarf_number - TENON_L0] = frame->window[dwarf_number - TENON_L0] = (uint64_t)bits;
    } else if (dwarf_number != 0) {
        frame->registers[dwarf_number] = (uint64_t)bits;
    }
}

static tenon_bits tenon_get_state(tenon_context *context, int state) {
    struct tenon_frame *frame = tenon_frame(context);
    if (state == TENON_STATE_y) return frame->y;
    return (state >= TENON_STATE_icc_c ? frame->tstate : frame->fpu ? frame->fpu->fsr : 0) >> state & 1;
}

static void tenon_set_state(tenon_context *context, int state, tenon_bits bits) {
    struct tenon_frame *frame = tenon_frame(context);
    uint64_t change = (uint64_t)(tenon_get_state(context, state) ^ bits);
    if (state == TENON_STATE_y) frame->y = (uint32_t)bits;
    else if (state >= TENON_STATE_icc_c) frame->tstate ^= change << state;
    else if (frame->fpu) frame->fpu->fsr ^= change << state;
}

/* Of the floating-point status register. */
enum { TENON_ACCRUED_EXCEPTIONS = 0x3e0 };

static void tenon_enter(tenon_context *context) {
    struct tenon_frame *frame = tenon_frame(context);
    __asm__ volatile("flushw" : : : "memory");
    if (frame->fpu) __asm__ volatile("ldx [%0], %%fsr" : : "r"(&frame->fpu->fsr) : "memory");
}

static void tenon_leave(tenon_context *context) {
    struct tenon_frame *frame = tenon_frame(context);
    uint64_t fsr;
    if (!frame->fpu) return;
    __asm__ volatile("stx %%fsr, [%0]" : : "r"(&fsr) : "memory");
    frame->fpu->fsr |= fsr & TENON_ACCRUED_EXCEPTIONS;
}

/* No SPARC instruction is that wide, so these need be atomic only among themselves. */
static tenon_bits tenon_cmpxchg_16(void *address, tenon_bits expected, tenon_bits fresh) {
    static int lock;
    while (__atomic_exchange_n(&lock, 1, __ATOMIC_ACQUIRE)) continue;
    tenon_bits old = tenon_load(address, 16);
    if (old == expected) tenon_store(address, 16, fresh);
    __atomic_store_n(&lock, 0, __ATOMIC_RELEASE);
    return old;
}
