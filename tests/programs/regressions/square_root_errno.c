#include <errno.h>
#include <math.h>

__attribute__((noinline)) double scaled_root(double x, double scale) { return sqrt(x) * scale; }

int main(void) {
  volatile double nine = 9;
  errno = 0;
  if (scaled_root(nine, 2) != 6 || errno != 0) return 1;
  return !(isnan(scaled_root(-nine, 2)) && errno == EDOM);
}
