#include "intrinsics.h"

#define APART __attribute__((noinline))
APART unsigned mean__plain(unsigned a, unsigned b) { return (a & b) + ((a ^ b) >> 1); }
APART double square_plus__plain(double x, double y) { return x * x + y; }
APART void add_to__plain(long *p, long x) { *p += x; }
APART void add_to__zero(long *p) { add_to(p, 0); }
APART int compare_swapped__plain(unsigned a, unsigned b) { return __builtin_bswap32(a) < b ? 7 : 9; }

int main(void) {
    volatile unsigned large = 0xfffffff0, one = 1 << 24;
    volatile double three = 3;
    long total = 40;
    add_to__plain(&total, large & 0x20);
    add_to__zero(&total);
    return mean__plain(large, large - 4) != 0xffffffee || square_plus__plain(three, three + 1) != 13 || total != 72 ||
           compare_swapped__plain(one, large) != 7 || compare_swapped__plain(large, one) != 9;
}
