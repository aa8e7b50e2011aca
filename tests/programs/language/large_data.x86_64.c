// clang flags: -mcmodel=medium
// Variables that together outgrow what a displacement reaches.
static volatile char first[3ul << 30], second[1ul << 30];
volatile char third[1ul << 30];
static const char table[70000] = {[69999] = 4};
static volatile int small = 69999;

int main(void) {
    first[sizeof first - 1] = 1, second[small] = 2, third[0] = 3;
    return first[sizeof first - 1] + second[69999] + third[0] + table[small] != 10;
}
