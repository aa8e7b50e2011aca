// Every atomic update at every width and ordering, from several threads where the answer is still certain.
#include <pthread.h>
#include <stdint.h>

#define EXPECT(condition) do { if (!(condition)) return __LINE__; } while (0)

#define UPDATES(T, order) do { \
    static struct { T before, x, after; } s; \
    T expected = 3; \
    __atomic_store_n(&s.x, -6, __ATOMIC_RELEASE); \
    EXPECT(__atomic_fetch_add(&s.x, 20, order) == -6 && __atomic_fetch_sub(&s.x, 2, order) == 14); \
    EXPECT(__atomic_fetch_and(&s.x, 6, order) == 12 && __atomic_fetch_or(&s.x, 9, order) == 4); \
    EXPECT(__atomic_fetch_xor(&s.x, 3, order) == 13 && __atomic_fetch_nand(&s.x, 7, order) == 14); \
    EXPECT(__atomic_fetch_max(&s.x, 5, order) == -7 && __atomic_fetch_min(&s.x, -2, order) == 5); \
    EXPECT(!__atomic_compare_exchange_n(&s.x, &expected, 8, 0, order, __ATOMIC_RELAXED) && expected == -2); \
    EXPECT(__atomic_compare_exchange_n(&s.x, &expected, 8, 0, order, __ATOMIC_RELAXED)); \
    EXPECT(__atomic_exchange_n(&s.x, -1, order) == 8 && __atomic_load_n(&s.x, __ATOMIC_ACQUIRE) == -1); \
    EXPECT(s.before == 0 && s.after == 0); \
} while (0)

#define ORDERS(T) \
    UPDATES(T, __ATOMIC_RELAXED); UPDATES(T, __ATOMIC_ACQUIRE); UPDATES(T, __ATOMIC_RELEASE); UPDATES(T, __ATOMIC_SEQ_CST)

enum { THREADS = 3, STEPS = 20000 };
static uint16_t count;

#define DEFINE(name, features) \
    __attribute__((target(features), noinline)) static int name(void) { \
        ORDERS(int8_t); ORDERS(int16_t); ORDERS(int32_t); ORDERS(int64_t); \
        return 0; \
    } \
    __attribute__((target(features))) static void *name##_counter(void *unused) { \
        for (int step = 0; step < STEPS; step++) __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED); \
        return unused; \
    }

DEFINE(exclusive, "no-outline-atomics")
DEFINE(outlined, "outline-atomics")
DEFINE(direct, "lse")

static int wide(void) {
    UPDATES(__int128, __ATOMIC_SEQ_CST);
    return 0;
}

int main(void) {
    void *(*counters[THREADS])(void *) = {exclusive_counter, outlined_counter, direct_counter};
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) pthread_create(&threads[i], 0, counters[i], 0);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], 0);
    return exclusive() || outlined() || direct() || wide() || count != THREADS * STEPS;
}
