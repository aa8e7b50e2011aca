/* Runs vec4_masks.ll and typed_spill.ll, and prints all of the memory around each result. */
int putchar(int character);

#define WIDTHS(name) name##1, name##2, name##3, name##4
typedef void binary(float *, float *, float *), unary(float *, float *), in_place(void *);
binary WIDTHS(add), WIDTHS(mul);
unary WIDTHS(copy);
in_place spill_f32, spill_f64, spill_v2f32, spill_v4f32, spill_one_lane, spill_fneg;
void spill_mixed(void *, void *, void *);
void use_vectors(float *, float *, float *);

static _Alignas(16) float out[32], p[4] = {1.5f, -2.25f, 3e10f, 0.1f}, q[4] = {0.3f, 7, -1e-3f, 11};

static void reset(void) {
    for (int i = 0; i < 32; i++) out[i] = 1.25f + i;
}

static void show(void) {
    for (unsigned char *byte = (unsigned char *)out; byte < (unsigned char *)(out + 32); byte++)
        putchar('a' + *byte / 16), putchar('a' + *byte % 16);
    putchar('\n');
    reset();
}

int main(void) {
    binary *binaries[] = {WIDTHS(add), WIDTHS(mul), use_vectors};
    unary *copies[] = {WIDTHS(copy)};
    in_place *spills[] = {spill_f32, spill_f64, spill_v2f32, spill_v4f32, spill_one_lane, spill_fneg};
    reset();
    for (int i = 0; i < 9; i++) binaries[i](out + 1, p, q), show();
    for (int i = 0; i < 4; i++) copies[i](out + 1, p), show();
    for (int i = 0; i < 6; i++) spills[i](out + 4), show();
    spill_mixed(out, out + 12, out + 16), show();
}
