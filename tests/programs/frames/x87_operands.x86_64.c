// Inline assembly with operands on the x87 stack. Many rounds would overflow the stack if any were left there.
static volatile long double two = 2, eight = 8;

int main(void) {
    for (int round = 0; round < 20; round++) {
        long double logarithm, scaled, fraction, exponent;
        double root;
        float unused;
        int whole;
        __asm__("fyl2x" : "=t"(logarithm) : "0"(eight), "u"(two) : "st(1)");
        __asm__("fscale" : "=t"(scaled) : "0"(eight), "u"(two));
        __asm__("fxtract" : "=t"(fraction), "=u"(exponent) : "0"(eight + two));
        __asm__("fsqrt" : "=t"(root) : "0"((double)round * round));
        __asm__ volatile("fldpi" : "=t"(unused));
        __asm__("fistpl %0" : "=m"(whole) : "t"((float)round) : "st");
        if (logarithm != 6 || scaled != 32 || fraction != 1.25 || exponent != 3 || root != round || whole != round) return 1;
    }
    return 0;
}
