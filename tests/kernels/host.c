// Runs a kernel on the host, with a thread for each item of a group: `host IN OUT GRID GROUP`, with sizes as X,Y,Z.
#include <pthread.h>
#include <stdio.h>

void __clang_ocl_kern_imp_run(unsigned *out, const unsigned *in, unsigned n);

static _Alignas(64) unsigned in[4096], out[4096];
static unsigned grid[3] = {1, 1, 1}, size[3] = {1, 1, 1};
static _Thread_local unsigned item[3], group[3];
static pthread_barrier_t barrier;

unsigned ITEM(int d) { return item[d]; }
unsigned GROUP(int d) { return group[d]; }
unsigned SIZE(int d) { return size[d]; }
unsigned GRID(int d) { return grid[d]; }
void SYNC(void) { pthread_barrier_wait(&barrier); }

static void *work(void *argument) {
    unsigned long number = (unsigned long)argument;
    for (int d = 0; d < 3; number /= size[d++]) item[d] = number % size[d];
    for (group[2] = 0; group[2] < grid[2] / size[2]; group[2]++)
        for (group[1] = 0; group[1] < grid[1] / size[1]; group[1]++)
            for (group[0] = 0; group[0] < grid[0] / size[0]; group[0]++) {
                __clang_ocl_kern_imp_run(out, in, 37);
                SYNC();
            }
    return 0;
}

int main(int count, char **arguments) {
    if (count != 5 || !fread(in, sizeof in, 1, fopen(arguments[1], "rb"))) return 1;
    sscanf(arguments[3], "%u,%u,%u", grid, grid + 1, grid + 2);
    sscanf(arguments[4], "%u,%u,%u", size, size + 1, size + 2);
    unsigned long items = size[0] * size[1] * size[2];
    pthread_t threads[1024];
    pthread_barrier_init(&barrier, 0, items);
    for (unsigned long i = 0; i < items; i++) pthread_create(threads + i, 0, work, (void *)i);
    for (unsigned long i = 0; i < items; i++) pthread_join(threads[i], 0);
    return !fwrite(out, sizeof out, 1, fopen(arguments[2], "wb"));
}
