// Arrays and structures on the stack, in kernels and in functions.
// launch: 64 by 32
#include "../kernel.h"

typedef struct { uint words[20]; uchar tag; } Record;

CALLED void sort(uint *words, uint count) {
    for (uint i = 1; i < count; i++) {
        uint word = words[i], j = i;
        for (; j > 0 && words[j - 1] > word; j--) words[j] = words[j - 1];
        words[j] = word;
    }
}

CALLED Record sorted(Record record, uint count) {
    sort(record.words, count);
    record.tag++;
    return record;
}

CALLED uint chosen(uint index, uint seed) {
    ushort halves[8];
    for (uint k = 0; k < 8; k++) halves[k] = seed >> k;
    return halves[index & 7];
}

KERNEL {
    uint i = ID(0), counts[16] = {0};
    Record record = {.tag = i};
    for (uint k = 0; k < 20; k++) counts[(record.words[k] = in[i * 20 + k]) & 15]++;
    Record other = sorted(record, 4 + i % 8);
    out[i] = other.words[i % 5] + record.words[i % 7] + other.tag + counts[i & 15] + chosen(i, in[i]);
}
