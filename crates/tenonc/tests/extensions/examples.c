// Uses the instructions of examples/. `NAME__how` must be compiled to the instruction NAME.
#include <pthread.h>
#include "check.h"
#include "intrinsics.h"

APART void minmax__plain(int *pair) {
  int a = pair[0], b = pair[1];
  pair[0] = a < b ? a : b, pair[1] = a < b ? b : a;
}
APART void minmax__named(int *pair) { pair[0] = minmax(pair[0], pair[1], &pair[1]); }

APART void tally__plain(uint16_t *counts, long i, uint16_t amount) {
  uint16_t sum = counts[i] + amount;
  counts[i] = sum < amount ? 65535 : sum;
}
APART void tally__named(uint16_t *counts, long i, uint16_t amount) { tally((int16_t *)&counts[i], amount); }

APART double lerpsd__plain(double a, double b, double t) { return t * (b - a) + a; }
APART float lerpss__named(float a, float b, float t) { return lerp_f32(a, b, t); }

volatile uint64_t sink;
#define X8(s) s s s s s s s s
APART void bounds__near(uint64_t i, uint64_t n) { if (i < n) sink = i; }
APART void bounds__far(uint64_t i, uint64_t n) { if (n > i) { X8(X8(sink = i;)) } }

int32_t tenon_opaque_digest(void *bytes, int64_t count) {
  return count ? *(char *)bytes + 31 * tenon_opaque_digest((char *)bytes + 1, count - 1) : 0;
}
void tenon_opaque_command(void *buffer, int64_t code) { *(int *)buffer = *(int *)buffer * 10 + code; }

APART int digest__sees_stores(char x) {
  char bytes[2] = {x, 1};
  int first = digest(bytes, 2);
  bytes[1] = 2;
  return digest(bytes, 2) - first;
}
APART int command__stays_in_order(int *buffer) {
  int before = *buffer;
  command(buffer, 1), command(buffer, 1), command(buffer, 2);
  return *buffer + before;
}

APART void only_writes(int a, int b) { acc_mac(a, b), acc_mac(a, b); }
APART void running_sums(int64_t *out, int a, int b, int count) {
  acc_set(0);
  for (int i = 0; i < count; i++) acc_mac(a, b), out[i] = acc_get();
}
static void *in_a_thread(void *unused) {
  CHECK(acc_get() == 0);
  acc_set(99);
  return unused;
}

int main(void) {
  for (int round = 0; round < 200; round++) {
    volatile int a = next(), b = round % 8 ? next() : a;
    int plain[] = {a, b}, named[] = {a, b};
    minmax__plain(plain), minmax__named(named);
    CHECK(plain[a > b] == a && plain[a <= b] == b && !memcmp(plain, named, sizeof plain));

    uint16_t counts[] = {1, a, a, 1};
    volatile int sum = (uint16_t)a + (uint16_t)b;
    tally__plain(counts, 1, b), tally__named(counts, 2, b);
    CHECK(counts[1] == (sum > 65535 ? 65535 : sum) && counts[2] == counts[1] && counts[0] == 1 && counts[3] == 1);

    volatile double t = round / 199.0, part = ((double)b - a) * t;
    volatile float small = ((float)b - (float)a) * (float)t;
    CHECK(lerpsd__plain(a, b, t) == a + part && lerpss__named(a, b, t) == (float)a + small);

    for (int far = 0; far < 2; far++) {
      sink = 1ull << 40;
      (far ? bounds__far : bounds__near)(a, b);
      CHECK(sink == ((unsigned)a < (unsigned)b ? (uint64_t)a : 1ull << 40));
    }
  }
  int buffer = 7;
  CHECK(digest__sees_stores(5) == 31 && command__stays_in_order(&buffer) == 7112 + 7);

  int64_t sums[5];
  running_sums(sums, -70000, 70000, 5);
  for (int i = 0; i < 5; i++) CHECK(sums[i] == -4900000000 * (i + 1));
  acc_set(1);
  int64_t before = acc_get();
  only_writes(2, 3);
  pthread_t thread;
  CHECK(!pthread_create(&thread, NULL, in_a_thread, NULL) && !pthread_join(thread, NULL));
  CHECK(before == 1 && acc_get() == 13);
}
