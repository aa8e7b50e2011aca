// clang flags: -std=c++14
// A dynamic exception specification is a filter: it lets its types through and reports any other.
#include <exception>

struct Allowed {};
static int reports;

__attribute__((noinline)) static void raise(int kind) {
    if (kind == 0) throw Allowed();
    if (kind == 1) throw 'c';
    throw 2.0;
}
__attribute__((noinline)) static void wide(int kind) throw(Allowed, char) { raise(kind); }
static void narrow(int kind) throw(Allowed) { wide(kind); }

int main() {
    std::set_unexpected([] {
        reports++;
        throw Allowed();
    });
    int caught = 0;
    for (volatile int kind = 0; kind < 3; kind = kind + 1) {
        try {
            narrow(kind);
        } catch (Allowed) {
            caught++;
        }
    }
    return !(caught == 3 && reports == 2);
}
