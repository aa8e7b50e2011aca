// Calls each function of `all` on numbers near the edges of their lanes, and prints a checksum of what it gives.

enum { ROUNDS = 64, ROWS = ROUNDS + 40 };
static unsigned char ints[64 * ROWS];
static float singles[16 * ROWS];
static double doubles[8 * ROWS];

static unsigned next(void) {
    static unsigned state = 1;
    return (state = state * 1664525 + 1013904223) >> 16;
}

static unsigned char byte(int row, int column) {
    static const unsigned char edges[] = {0, 0, 1, 3, 0x7f, 0x80, 0xfd, 0xff, 0xff};
    // The least number of each width, several rows running.
    if (row > 50 && row < 66) return column % (2 << (row - 51) / 5) == (2 << (row - 51) / 5) - 1 ? 0x80 : 0;
    if (row % 4 == 3) return column % 8 ? 0 : next() % 70;
    return row % 4 == 2 ? edges[next() % sizeof edges] : next() >> 8;
}

int main(void) {
    static const double edges[] = {0, -0.0, 1, -1, 0.5, 2.5, 1e10, -1e10, 3e19, 1.0 / 0, -1.0 / 0, 2147483648.0};
    for (int k = 0; k < 64 * ROWS; k++) ints[k] = byte(k / 64, k % 64);
    for (int k = 0; k < 16 * ROWS; k++)
        doubles[k / 2] = singles[k] = k / 16 % 8 == 7 ? edges[next() % 12] : ((int)(next() >> 4) - 2048) / (k / 16 % 2 ? 4.0 : 7.0);
    for (size_t n = 0; n < sizeof all / sizeof *all; n++) {
        unsigned long sum = 0;
        for (int row = 0; row < ROUNDS; row++) {
            memset(memory, 0, 64);
            memcpy(memory + 8, ints + 64 * row, 512);
            all[n].run(ints + 64 * row, (unsigned char *)(singles + 16 * row), (unsigned char *)(doubles + 8 * row));
            for (int k = 0; k < 40; k++) sum = (sum ^ sum >> 29) * 31 + memory[k];
        }
        printf("%s %lx\n", all[n].name, sum);
    }
    return 0;
}
