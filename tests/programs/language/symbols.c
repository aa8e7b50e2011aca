// Aliases, indirect functions, constructors in order, weak symbols and named sections.
#include <stdlib.h>

#define CHECK(condition) ((condition) ? (void)0 : _Exit(__LINE__))

static volatile int order;
__attribute__((constructor)) static void third(void) { order = order * 10 + 3; }
__attribute__((constructor(1000))) static void second(void) { order = order * 10 + 2; }
__attribute__((constructor(200))) static void first(void) { order = order * 10 + 1; }
__attribute__((destructor(200))) static void last(void) { _Exit(order != 1234); }
__attribute__((destructor)) static void before_last(void) { order = order * 10 + 4; }

int original(int number) { return number + 1; }
int renamed(int) __attribute__((alias("original")));
int replaceable(int) __attribute__((weak, alias("original")));
volatile int counter = 5;
extern volatile int same_counter __attribute__((alias("counter")));
extern int absent(void) __attribute__((weak));
extern int hidden_absent __attribute__((weak, visibility("hidden")));

static int doubled(int number) { return 2 * number; }
static int (*resolve(void))(int) { return doubled; }
int chosen(int) __attribute__((ifunc("resolve")));
static int chosen_locally(int) __attribute__((ifunc("resolve")));
int (*volatile stored)(int) = chosen_locally;

__attribute__((section("entries"), used, retain)) static const int entry_one = 10, entry_two = 32;
extern const int __start_entries[], __stop_entries[];
__attribute__((section(".text.apart"), noinline)) static int apart(int number) { return number - 1; }

static __thread int own;

static void run(void) {
    CHECK(order == 123);
    CHECK(renamed(1) == 2 && replaceable(2) == 3);
    counter++;
    CHECK(same_counter == 6 && !absent && !&hidden_absent);
    int (*volatile taken)(int) = chosen, (*volatile taken_locally)(int) = chosen_locally;
    CHECK(chosen(4) == 8 && chosen_locally(5) == 10 && taken(6) == 12 && taken_locally(7) == 14 && stored(8) == 16);
    int sum = 0;
    for (const int *entry = __start_entries; entry != __stop_entries; entry++) sum += *entry;
    CHECK(apart(sum) == 41);
    CHECK(labs((char *)&own - (char *)__builtin_thread_pointer()) < 1 << 16);
    CHECK(__builtin_flt_rounds() == 1);
}

int main(void) {
    run();
    return 1; // The last destructor has the last word.
}
