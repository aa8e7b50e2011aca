/* Calls each function of sparc_xacc.ll. With THREADS, also checks that every thread has its own accumulator. */
#include <stdio.h>

void acc_set(int x), acc_sum(int a, int b, int c), acc_reads(int *out, int a, int b);
void acc_running(int *out, int a, int b, int n);
int acc_get(void), acc_straight(int init, int a, int b), acc_dot(const int *p, const int *q, int n);

#ifdef THREADS
#include <pthread.h>

static void *other_thread(void *found) {
    *(int *)found = acc_get();
    acc_set(1);
    return 0;
}
#endif

int main(void) {
    static const int p[] = {1, -2, 3, 0x10000}, q[] = {5, 6, 7, 0x10001};
    int out[3];
    acc_set(-7);
    printf("%d", acc_get());
    acc_sum(100, 20, 3);
    printf(" %d", acc_get());
    printf(" %d", acc_straight(10, -3, 4));
    acc_reads(out, 3, 5);
    printf(" %d,%d,%d", out[0], out[1], out[2]);
    printf(" %d", acc_dot(p, q, 4));
    printf(" %d", acc_dot(p, q, 0));
    acc_running(out, 6, 7, 3);
    printf(" %d,%d,%d\n", out[0], out[1], out[2]);
#ifdef THREADS
    pthread_t thread;
    if (pthread_create(&thread, 0, other_thread, out) || pthread_join(thread, 0) || out[0] != 0) return 1;
#endif
    return acc_get() != 126;
}
