// Only the low part of a vector outlives a call, while other uses before the call need all of it.
typedef float Floats __attribute__((vector_size(16)));
typedef double Doubles __attribute__((vector_size(16)));

volatile float sink = 1;
__attribute__((noinline)) void disturb(void) {
  Floats noise = {sink, sink + 1, sink + 2, sink + 3};
  noise = noise * noise + noise;
  sink = noise[0] / noise[3];
}
void (*volatile call)(void) = disturb;

__attribute__((noinline)) float in_loop(Floats *all, int count) {
  float total = 0;
  for (int i = 0; i < count; i++) {
    Floats square = all[i] * all[i];
    all[i] = square;
    call();
    if (i & 1) call();
    total += square[0];
  }
  return total;
}

__attribute__((noinline)) double parameter(Doubles pair, Doubles *copy) {
  *copy = pair;
  call();
  return pair[0];
}

__attribute__((noinline)) float whole_later(Floats *p, int again) {
  Floats square = *p * *p;
  call();
  if (again) *p = square;
  return square[0];
}

int main(void) {
  Floats all[2] = {{1, 2, 3, 4}, {5, 6, 7, 8}};
  Doubles copy, pair = {sink + 1, 3};
  if (in_loop(all, 2) != 26 || all[1][3] != 64) return 1;
  if (parameter(pair, &copy) != 2 || copy[1] != 3) return 2;
  return whole_later(&all[1], sink != 0) != 625 || all[1][3] != 4096;
}
