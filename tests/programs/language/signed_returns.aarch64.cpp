// clang flags: -mbranch-protection=standard
// Exceptions unwind through frames whose return addresses are signed.
#include <cstring>

static volatile int limit = 3;

__attribute__((noinline)) int descend(int depth) {
    if (depth < 0) return 0;
    if (depth == limit) throw depth;
    int below = descend(depth + 1);
    return below * below + limit;
}

int main() {
    if (std::memcmp((void *)descend, "\x5f\x24\x03\xd5", 4) != 0 || descend(-limit) != 0) return 1;
    try {
        return descend(0) + 100;
    } catch (int depth) {
        return depth != 3;
    }
}
