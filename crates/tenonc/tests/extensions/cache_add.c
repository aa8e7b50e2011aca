// Calls the functions of cache_add.ll and cache_add_call.ll with every way for their pointers to overlap.
#include "check.h"

typedef void Three(int *, int *, int *);
Three fuse_ptrs, keep_volatile, keep_atomic, keep_call_between, keep_narrow_store, call_ptrs, call_chained;
void fuse_stack(int *), fuse_indexed(int *, int *, int *, long, long, long), fuse_globals(void), call_globals(void);
void fuse_in_place(int *, int *), fuse_past_disjoint_store(int *, int *), keep_alias_store(int *, int *, int *, int *);
void fuse_loop(int *, int *, int *, long), call_indexed(int *, int *, int *, long);
int keep_load_reused(int *, int *, int *), keep_sum_reused(int *, int *, int *), call_stack(int, int);
extern int ga, gb, gsum;

void touch3(int *d, int *p, int *q) { *d += 1, *p += 10, *q += 100; }

// `expected` does in `model` what `call` does in `cells`.
#define SAME(call, expected) do {                                        \
    int cells[12], model[12];                                            \
    for (int n = 0; n < 12; n++) cells[n] = model[n] = next();           \
    { int *d = cells + i, *p = cells + j, *q = cells + k; call; }        \
    { int *d = model + i, *p = model + j, *q = model + k; expected; }    \
    CHECK(!memcmp(cells, model, sizeof cells));                          \
  } while (0)

int main(void) {
  for (int i = 0; i < 3; i++) for (int j = 0; j < 3; j++) for (int k = 0; k < 3; k++) {
    Three *plain[] = {fuse_ptrs, keep_volatile, keep_atomic, call_ptrs};
    for (int which = 0; which < 4; which++) SAME(plain[which](d, p, q), *d = *p + *q);
    SAME(fuse_indexed(d, p, q, 4, 2, 1), d[4] = p[2] + q[4]);
    SAME(call_indexed(d, p, q, 2), d[2] = p[2] + q[5]);
    SAME(fuse_in_place(d, p), *d += *p);
    SAME(fuse_past_disjoint_store(d, p), p[2] = 7; *d = p[0] + p[1]);
    SAME(fuse_loop(d, p, q, 7), for (int n = 0; n < 7; n++) d[n] = p[n] + q[n]);
    SAME(keep_alias_store(d, p, q, d + 1), int sum = *p + *q; d[1] = 7; *d = sum);
    SAME(keep_call_between(d, p, q), int sum = *p + *q; touch3(d, p, q); *d = sum);
    SAME(d[5] = keep_load_reused(d, p, q), d[5] = *p; *d = *p + *q);
    SAME(d[5] = keep_sum_reused(d, p, q), d[5] = *d = *p + *q);
    SAME(keep_narrow_store(d, p, q), short sum = *p + *q; memcpy(d, &sum, 2));
    SAME(call_chained(d, p, q), *d = *p + *q; *p = *d + *d);
  }
  int out;
  fuse_stack(&out);
  CHECK(out == 153 && call_stack(40, 2) == 42);
  ga = 1, gb = 2, fuse_globals();
  CHECK(gsum == 3);
  ga = 5, call_globals();
  CHECK(gsum == 7);
}
