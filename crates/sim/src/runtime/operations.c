/* What the target's part defines. */
typedef ucontext_t tenon_context;
TENON_HELPER uintptr_t tenon_pc(tenon_context *context);
TENON_HELPER void tenon_go_to(tenon_context *context, uintptr_t address);
TENON_HELPER void tenon_call(tenon_context *context, uintptr_t return_address);
TENON_HELPER uintptr_t tenon_return(tenon_context *context);
TENON_HELPER tenon_bits tenon_get(tenon_context *context, int dwarf_number);
TENON_HELPER void tenon_set(tenon_context *context, int dwarf_number, tenon_bits bits);
/* It also defines TENON_STATE_name for each of its flags and states. */
TENON_HELPER tenon_bits tenon_get_state(tenon_context *context, int state);
TENON_HELPER void tenon_set_state(tenon_context *context, int state, tenon_bits bits);
/* These carry the rounding mode into the handler, and floating-point exceptions out. */
TENON_HELPER void tenon_enter(tenon_context *context);
TENON_HELPER void tenon_leave(tenon_context *context);
TENON_HELPER tenon_bits tenon_cmpxchg_16(void *address, tenon_bits expected, tenon_bits fresh);

/* Integers of `w` bits. The caller cuts results to that width. */

TENON_HELPER tenon_bits tenon_mask(unsigned w) { return ~(tenon_bits)0 >> (128 - w); }
TENON_HELPER tenon_signed_bits tenon_signed(unsigned w, tenon_bits a) {
    return (tenon_signed_bits)(a << (128 - w)) >> (128 - w);
}
TENON_HELPER bool tenon_sign(unsigned w, tenon_bits a) { return a >> (w - 1) & 1; }

#define TENON_UNARY(name, value) \
    TENON_HELPER tenon_bits tenon_##name(TENON_UNUSED unsigned w, tenon_bits a) { return value; }
#define TENON_BINARY(name, value) \
    TENON_HELPER tenon_bits tenon_##name(TENON_UNUSED unsigned w, tenon_bits a, tenon_bits b) { return value; }

TENON_BINARY(add, a + b)
TENON_BINARY(sub, a - b)
TENON_BINARY(mul, a * b)
TENON_BINARY(and, a & b)
TENON_BINARY(or, a | b)
TENON_BINARY(xor, a ^ b)
TENON_BINARY(udiv, a / b)
TENON_BINARY(urem, a % b)
TENON_BINARY(sdiv, (tenon_bits)(tenon_signed(w, a) / tenon_signed(w, b)))
TENON_BINARY(srem, (tenon_bits)(tenon_signed(w, a) % tenon_signed(w, b)))
TENON_BINARY(shl, b < w ? a << b : 0)
TENON_BINARY(lshr, b < w ? a >> b : 0)
TENON_BINARY(ashr, (tenon_bits)(tenon_signed(w, a) >> (b < w ? b : w - 1)))
TENON_BINARY(eq, a == b)
TENON_BINARY(ne, a != b)
TENON_BINARY(ult, a < b)
TENON_BINARY(ule, a <= b)
TENON_BINARY(ugt, a > b)
TENON_BINARY(uge, a >= b)
TENON_BINARY(slt, tenon_signed(w, a) < tenon_signed(w, b))
TENON_BINARY(sle, tenon_signed(w, a) <= tenon_signed(w, b))
TENON_BINARY(sgt, tenon_signed(w, a) > tenon_signed(w, b))
TENON_BINARY(sge, tenon_signed(w, a) >= tenon_signed(w, b))
TENON_BINARY(umin, a < b ? a : b)
TENON_BINARY(umax, a > b ? a : b)
TENON_BINARY(smin, tenon_slt(w, a, b) ? a : b)
TENON_BINARY(smax, tenon_sgt(w, a, b) ? a : b)
TENON_BINARY(mul_low_halves, (a & tenon_mask(w / 2)) * (b & tenon_mask(w / 2)))
TENON_UNARY(abs, tenon_sign(w, a) ? -a : a)

TENON_HELPER tenon_bits tenon_fshl(unsigned w, tenon_bits a, tenon_bits b, tenon_bits count) {
    return tenon_shl(w, a, count % w) | tenon_lshr(w, b, w - count % w);
}
TENON_HELPER tenon_bits tenon_fshr(unsigned w, tenon_bits a, tenon_bits b, tenon_bits count) {
    return tenon_shl(w, a, w - count % w) | tenon_lshr(w, b, count % w);
}
TENON_BINARY(rotl, tenon_fshl(w, a, a, b))
TENON_BINARY(rotr, tenon_fshr(w, a, a, b))

TENON_HELPER tenon_bits tenon_umul_high(unsigned w, tenon_bits a, tenon_bits b) {
    tenon_bits a0 = (uint64_t)a, a1 = a >> 64, b0 = (uint64_t)b, b1 = b >> 64;
    tenon_bits middle = a1 * b0 + (a0 * b0 >> 64), other = a0 * b1 + (uint64_t)middle;
    return (a1 * b1 + (middle >> 64) + (other >> 64)) << (128 - w) | tenon_lshr(128, a * b, w);
}
TENON_BINARY(smul_high, tenon_umul_high(w, a, b) - (tenon_sign(w, a) ? b : 0) - (tenon_sign(w, b) ? a : 0))

TENON_BINARY(uadd_overflows, ((a + b) & tenon_mask(w)) < a)
TENON_BINARY(usub_overflows, a < b)
TENON_BINARY(umul_overflows, tenon_umul_high(w, a, b) != 0)
TENON_BINARY(sadd_overflows, tenon_sign(w, (a ^ (a + b)) & (b ^ (a + b))))
TENON_BINARY(ssub_overflows, tenon_sign(w, (a ^ b) & (a ^ (a - b))))
TENON_BINARY(smul_overflows, ((tenon_smul_high(w, a, b) + tenon_sign(w, a * b)) & tenon_mask(w)) != 0)

TENON_UNARY(extreme, (tenon_mask(w) >> 1) + tenon_sign(w, a))
TENON_BINARY(uadd_sat, tenon_uadd_overflows(w, a, b) ? tenon_mask(w) : a + b)
TENON_BINARY(usub_sat, a < b ? 0 : a - b)
TENON_BINARY(sadd_sat, tenon_sadd_overflows(w, a, b) ? tenon_extreme(w, a) : a + b)
TENON_BINARY(ssub_sat, tenon_ssub_overflows(w, a, b) ? tenon_extreme(w, a) : a - b)
TENON_BINARY(ushl_sat, tenon_lshr(w, tenon_shl(w, a, b) & tenon_mask(w), b) != a ? tenon_mask(w) : tenon_shl(w, a, b))
TENON_BINARY(sshl_sat,
             (tenon_ashr(w, tenon_shl(w, a, b), b) & tenon_mask(w)) != a ? tenon_extreme(w, a) : tenon_shl(w, a, b))

/* To half the width. */
TENON_UNARY(pack_unsigned, tenon_sign(w, a) ? 0 : tenon_umin(w, a, tenon_mask(w / 2)))
TENON_UNARY(pack_signed,
            tenon_signed(w / 2, a) == tenon_signed(w, a) ? a : (tenon_mask(w / 2) >> 1) + tenon_sign(w, a))

TENON_HELPER tenon_bits tenon_reverse(unsigned w, tenon_bits a, unsigned unit) {
    tenon_bits result = 0;
    for (unsigned bit = 0; bit < w; bit += unit) result = result << unit | (a >> bit & tenon_mask(unit));
    return result;
}
TENON_UNARY(bswap, tenon_reverse(w, a, 8))
TENON_UNARY(bitreverse, tenon_reverse(w, a, 1))
TENON_UNARY(ctpop, (tenon_bits)(__builtin_popcountll((uint64_t)a) + __builtin_popcountll((uint64_t)(a >> 64))))
TENON_UNARY(cttz, tenon_ctpop(w, ~a & (a - 1) & tenon_mask(w)))
TENON_UNARY(ctlz, tenon_cttz(w, tenon_bitreverse(w, a)))

/* Memory. */

TENON_HELPER size_t tenon_low_bytes(size_t bytes) { return __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 16 - bytes : 0; }
TENON_HELPER void *tenon_pointer(tenon_bits address) { return (void *)(uintptr_t)address; }

TENON_HELPER tenon_bits tenon_load(const void *address, size_t bytes) {
    tenon_bits bits = 0;
    memcpy((char *)&bits + tenon_low_bytes(bytes), address, bytes);
    return bits;
}

TENON_HELPER void tenon_store(void *address, size_t bytes, tenon_bits bits) {
    memcpy(address, (char *)&bits + tenon_low_bytes(bytes), bytes);
}

#define TENON_BY_SIZE(action) \
    switch (bytes) { \
    case 1: return action(uint8_t); \
    case 2: return action(uint16_t); \
    case 4: return action(uint32_t); \
    case 8: return action(uint64_t); \
    }

TENON_HELPER tenon_bits tenon_cmpxchg(void *address, size_t bytes, tenon_bits expected, tenon_bits fresh) {
#define TENON_EXCHANGE(T) __sync_val_compare_and_swap((T *)address, (T)expected, (T)fresh)
    TENON_BY_SIZE(TENON_EXCHANGE)
    return tenon_cmpxchg_16(address, expected, fresh);
}

TENON_HELPER tenon_bits tenon_atomic_load(void *address, size_t bytes) {
#define TENON_LOAD(T) __atomic_load_n((T *)address, __ATOMIC_SEQ_CST)
    TENON_BY_SIZE(TENON_LOAD)
    return tenon_cmpxchg_16(address, 0, 0);
}

/* Floating point. `volatile` keeps the C compiler from fusing one operation with the next. */

TENON_UNARY(fneg, a ^ (tenon_bits)1 << (w - 1))
TENON_UNARY(fabs, a & tenon_mask(w - 1))
TENON_BINARY(copysign, tenon_fabs(w, a) | (b & ~tenon_mask(w - 1)))

#define TENON_FLOAT_BINARY(F, T, name, value) \
    TENON_HELPER tenon_bits tenon_##name##_##F(tenon_bits a, tenon_bits b) { \
        T x = tenon_as_##F(a), y = tenon_as_##F(b); \
        return value; \
    }

#define TENON_FLOAT(F, T, w, digits) \
    TENON_HELPER T tenon_as_##F(tenon_bits a) { T x = 0; tenon_store(&x, w / 8, a); return x; } \
    TENON_HELPER tenon_bits tenon_of_##F(T x) { volatile T kept = x; x = kept; return tenon_load(&x, w / 8); } \
    TENON_FLOAT_BINARY(F, T, fadd, tenon_of_##F(x + y)) \
    TENON_FLOAT_BINARY(F, T, fsub, tenon_of_##F(x - y)) \
    TENON_FLOAT_BINARY(F, T, fmul, tenon_of_##F(x * y)) \
    TENON_FLOAT_BINARY(F, T, fdiv, tenon_of_##F(x / y)) \
    /* As the bits of a predicate's number: equal, greater, less, unordered. */ \
    TENON_FLOAT_BINARY(F, T, order, __builtin_isunordered(x, y) ? 8 : x == y ? 1 : x > y ? 2 : 4) \
    TENON_FLOAT_BINARY(F, T, flesser, x < y ? a : b) \
    TENON_FLOAT_BINARY(F, T, fgreater, x > y ? a : b) \
    TENON_FLOAT_BINARY(F, T, minnum, y != y || x < y ? a : b) \
    TENON_FLOAT_BINARY(F, T, maxnum, y != y || x > y ? a : b) \
    TENON_FLOAT_BINARY(F, T, minimum, x == y ? a | b : x != x || x < y ? a : b) \
    TENON_FLOAT_BINARY(F, T, maximum, x == y ? a & b : x != x || x > y ? a : b) \
    /* `rises` says whether a number's size goes up from `whole`, given what is left over. */ \
    TENON_FLOAT_ROUNDING(F, T, w, digits, ftrunc, false) \
    TENON_FLOAT_ROUNDING(F, T, w, digits, floor, rest > 0 && tenon_sign(w, a)) \
    TENON_FLOAT_ROUNDING(F, T, w, digits, ceil, rest > 0 && !tenon_sign(w, a)) \
    TENON_FLOAT_ROUNDING(F, T, w, digits, round, 2 * rest >= 1) \
    TENON_FLOAT_ROUNDING(F, T, w, digits, roundeven, 2 * rest > 1 || (2 * rest == 1 && whole % 2 == 1)) \
    TENON_HELPER tenon_bits tenon_rint_##F(tenon_bits a) { \
        tenon_bits large = tenon_copysign(w, tenon_of_##F((T)((tenon_bits)1 << (digits - 1))), a); \
        if (tenon_order_##F(tenon_fabs(w, a), tenon_fabs(w, large)) != 4) return a; \
        return tenon_copysign(w, tenon_fsub_##F(tenon_fadd_##F(a, large), large), a); \
    } \
    TENON_HELPER tenon_bits tenon_to_unsigned_##F(unsigned to, tenon_bits a) { \
        T x = tenon_as_##F(a); \
        return !(x > 0) ? 0 : x / 2 >= (T)((tenon_bits)1 << (to - 1)) ? tenon_mask(to) : (tenon_bits)x; \
    } \
    TENON_HELPER tenon_bits tenon_to_signed_##F(unsigned to, tenon_bits a) { \
        tenon_bits size = tenon_to_unsigned_##F(to, tenon_fabs(w, a)); \
        size = tenon_umin(to, size, (tenon_mask(to) >> 1) + tenon_sign(w, a)); \
        return tenon_sign(w, a) ? -size : size; \
    }

#define TENON_FLOAT_ROUNDING(F, T, w, digits, name, rises) \
    TENON_HELPER tenon_bits tenon_##name##_##F(tenon_bits a) { \
        T size = tenon_as_##F(tenon_fabs(w, a)); \
        if (!(size < (T)((tenon_bits)1 << (digits - 1)))) return a; \
        tenon_bits whole = (tenon_bits)size; \
        TENON_UNUSED T rest = size - (T)whole; \
        return tenon_copysign(w, tenon_of_##F((T)(whole + (rises))), a); \
    }

TENON_FLOAT(f32, float, 32, 24)
TENON_FLOAT(f64, double, 64, 53)
TENON_FLOAT(f128, tenon_f128, 128, 113)
#if __LDBL_MANT_DIG__ == 64
TENON_FLOAT(f80, long double, 80, 64)
#endif

/* These two spare programs the math library. Each finds more bits than are needed and makes the last one odd if any
 * were lost, so that the one rounding that follows is the right one. */

TENON_HELPER tenon_f128 tenon_fused(tenon_f128 a, tenon_f128 b, tenon_f128 c) {
    tenon_f128 product = tenon_as_f128(tenon_of_f128(a * b)), sum = product + c;
    tenon_bits bits = tenon_of_f128(sum);
    if ((bits >> 112 & 0x7fff) == 0x7fff || bits & 1) return sum;
    bool product_is_larger = tenon_fabs(128, tenon_of_f128(product)) > tenon_fabs(128, tenon_of_f128(c));
    tenon_f128 lost = product_is_larger ? c - (sum - product) : product - (sum - c);
    return lost == 0 ? sum : tenon_as_f128((lost > 0) == (sum > 0) ? bits + 1 : bits - 1);
}

TENON_HELPER tenon_f128 tenon_root(tenon_f128 x) {
    tenon_bits bits = tenon_of_f128(x), root = 0;
    unsigned exponent = (unsigned)(bits >> 112 & 0x7fff);
    if (x < 0) return (x - x) / (x - x);
    if (x == 0 || exponent == 0x7fff) return x;
    tenon_bits square = ((bits & tenon_mask(112)) | (tenon_bits)1 << 112) << (exponent % 2 ? 12 : 13);
    for (tenon_bits bit = (tenon_bits)1 << 62; bit; bit >>= 1)
        if ((root | bit) * (root | bit) <= square) root |= bit;
    root |= root * root != square;
    return tenon_as_f128((tenon_bits)((exponent + 16383) / 2) << 112 | (root << 50 & tenon_mask(112)));
}
