#include "intrinsics.h"

#define APART __attribute__((noinline))
APART unsigned long mean__plain(unsigned long a, unsigned long b) { return (a & b) + ((a ^ b) >> 1); }
APART float square_plus__plain(float x, float y) { return x * x + y; }
APART void add_to__plain(int *p, int x) { p[-1] += x; }
APART void add_to__zero(int *p) { add_to(p, 0); }

int main(void) {
    volatile long large = -16;
    volatile float three = 3;
    int totals[2] = {40};
    add_to__plain(totals + 1, large);
    add_to__zero(totals);
    return mean__plain(large, large - 4) != -18ul || square_plus__plain(three, three + 1) * 2 != 26 || totals[0] != 24;
}
