// Cases that end alike share their code, and so do the regions after them. Calls read their targets from memory.
struct sink {
    int (*put)(struct sink *, int);
    int total, is_pretty, has_failed;
};

static int put(struct sink *sink, int number) {
    sink->total = sink->total * 31 + number;
    return number == 7;
}

static inline __attribute__((always_inline)) int finish(struct sink *sink, int field) {
    sink->has_failed = sink->put(sink, field);
    if (sink->has_failed) return 1;
    return sink->is_pretty ? sink->put(sink, 2) + 2 : sink->put(sink, 3) + 4;
}

__attribute__((noinline)) int show(struct sink *sink, int kind, const int *fields) {
    switch (kind) {
    case 0: sink->put(sink, 10); return finish(sink, fields[0]);
    case 1: sink->put(sink, 11); return finish(sink, fields[1]);
    case 2: return finish(sink, fields[2]);
    case 3: sink->put(sink, 13); return finish(sink, fields[3] + 1);
    case 4: sink->total ^= 5; return finish(sink, fields[4]);
    case 5: sink->total += 9; return finish(sink, fields[0] * 3);
    }
    return -1;
}

int main(void) {
    static const int fields[] = {1, 7, 4, 6, 5};
    static const int results[2][7] = {{4, 1, 4, 1, 4, 4, -1}, {2, 1, 2, 1, 2, 2, -1}};
    static const int totals[] = {9644, 348, 127, 410, 4963, 8745, 0};
    for (volatile int is_pretty = 0; is_pretty < 2; is_pretty++) {
        for (int kind = 0; kind < 7; kind++) {
            struct sink sink = {put, 0, is_pretty, 0};
            int result = show(&sink, kind, fields);
            if (result != results[is_pretty][kind] || sink.total != totals[kind] - (result == 2)) return 1;
        }
    }
    return 0;
}
