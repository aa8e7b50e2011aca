#include "intrinsics.h"

#define KERNEL __attribute__((noinline))

static unsigned mean(unsigned a, unsigned b) { return (a & b) + ((a ^ b) >> 1); }

KERNEL unsigned three_means(unsigned a, unsigned b, unsigned c) { return mean(a, b) ^ my_mean(b, c) ^ my_mean(a, c); }
KERNEL int two_sums(int *p, int *q) { return my_gather(p) - my_gather(q); }
KERNEL unsigned interleaved(unsigned *p, unsigned *q) { return mean(p[1], q[2]); }

int table[32] = {1, 20, 300, [16] = 4000, 50000};
volatile unsigned ten = 10;

int main(void) {
    unsigned *words = (unsigned *)table;
    return three_means(ten, 2 * ten, 4 * ten) != (15 ^ 30 ^ 25) || two_sums(table + 1, table) != 50020 - 4001 ||
           interleaved(words, words) != 160;
}
