// Exceptions: clauses in order, cleanups, rethrowing, values that live into handlers, and results of every kind.
#include <cstdlib>
#include <stdexcept>
#include <string>
#include <vector>

#define CHECK(condition) ((condition) ? (void)0 : std::exit(__LINE__))
#define OPAQUE __attribute__((noinline))

static std::string trail;
struct Guard {
    char name;
    OPAQUE ~Guard() { trail += name; }
};
struct Base { virtual ~Base() {} int code = 7; };
struct Derived : Base {};
struct Large { long words[9]; };
typedef int Lanes __attribute__((vector_size(32)));

static volatile int mode;

OPAQUE static void maybe_throw(int kind) {
    Guard guard{'t'};
    switch (kind) {
    case 1: throw 42;
    case 2: throw Derived();
    case 3: throw std::runtime_error("three");
    case 4: throw 4.5;
    }
}

template <class T> OPAQUE T give(T value) {
    maybe_throw(mode);
    return value;
}

OPAQUE static int classify(int kind) {
    Guard outer{'o'};
    try {
        try {
            Guard inner{'i'};
            maybe_throw(kind);
            return 0;
        } catch (int number) {
            return number;
        } catch (const std::exception &) {
            trail += 'r';
            throw;
        }
    } catch (const Base &base) {
        return base.code;
    } catch (const std::runtime_error &error) {
        return error.what()[0];
    } catch (...) {
        return -1;
    }
}

// More values than there are preserved registers, which differ from one call to the next and meet in one handler.
OPAQUE static double crowded(long seed, int when, int size) {
    long a = seed, b = seed * 3, c = seed ^ 5, d = seed + 9, e = seed << 2, f = -seed, g = seed * seed;
    double x = seed * 0.5;
    alignas(64) volatile char aligned[64] = {3};
    volatile char *dynamic = (char *)__builtin_alloca(size);
    dynamic[0] = 2;
    try {
        for (int trip = 0; trip < 4; trip++) {
            maybe_throw(when == 2 * trip);
            long first = a;
            a = b, b = c, c = d, d = e, e = f, f = g, g = first + 1, x += 1;
            maybe_throw(when == 2 * trip + 1);
        }
    } catch (int) {
        x += 0.25;
    }
    return a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g + x + aligned[0] + dynamic[0];
}

static double expected(long seed, int when) {
    std::vector<long> values{seed, seed * 3, seed ^ 5, seed + 9, seed << 2, -seed, seed * seed};
    int trips = (when + 1) / 2;
    for (int trip = 0; trip < trips; trip++) values.push_back(values[trip] + 1);
    double sum = seed * 0.5 + trips + (when < 8 ? 0.25 : 0) + 5;
    for (int index = 0; index < 7; index++) sum += (index + 1) * values[trips + index];
    return sum;
}

OPAQUE static long double results() {
    long double sum = 1;
    try {
        sum += give<long double>(2);
        give<long double>(100);
        sum += give<__int128>((__int128)4 << 64) >> 64;
        sum += give<Large>({{0, 0, 0, 0, 0, 0, 0, 0, 8}}).words[8];
        sum += give<Lanes>(Lanes{0, 0, 0, 0, 0, 0, 0, 16})[7];
        sum += give<bool>(true) ? 32 : 0;
    } catch (double more) {
        sum += more;
    }
    return sum;
}

// The only landing pad in a function that itself never throws, with a loop whose constants are made before it.
OPAQUE static long recovers(int count) noexcept {
    long sum = 0;
    try {
        maybe_throw(1);
    } catch (...) {
        for (int index = 0; index < count; index++) sum = sum * 0x123456789 + mode;
    }
    return sum;
}

int main() {
    const int classes[] = {0, 42, 7, 't', -1};
    for (int kind = 0; kind < 5; kind++) {
        trail.clear();
        CHECK(classify(kind) == classes[kind]);
        CHECK(trail == (kind == 3 ? "tiro" : "tio"));
    }
    for (int when = 0; when <= 8; when++) CHECK(crowded(11 + mode, when, 40 + mode) == expected(11, when));
    CHECK(results() == 63);
    mode = 4;
    CHECK(results() == 5.5);
    CHECK(recovers(mode - 2) == 4 * 0x123456789 + 4);
    try {
        std::vector<int>().at(3);
    } catch (const std::out_of_range &) {
        return 0;
    }
    return 1;
}
