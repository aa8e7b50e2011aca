// `_Float16` travels in vector registers, which the conversions of the runtime library rely on.
static volatile _Float16 third = 0.333251953125;

__attribute__((noinline)) static _Float16 scale(int factor, _Float16 value) { return value * factor; }

int main(void) { return (double)scale(3, third) != 1.0 || (float)third != 0.333251953125f; }
