#include <stdio.h>
#include <stdlib.h>
struct point { int x, y; unsigned flag : 3; const char *name; struct point *next; };
enum color { RED, GREEN = -5 };
static int counter = 7;
double table[2][3] = {{1,2,3},{4,5,6}};
static inline int twice(int v) { printf("%d\n", v); return v * 2; }
__attribute__((noinline)) int leaf(struct point *p, int scale, double f) {
  int total = 0;
  for (int i = 0; i < scale; i++) {
    total += twice(p->x + i) + counter;
  }
  return total + f;
}
int main(int argc, char **argv) {
  enum color c = GREEN;
  struct point p = {3, 4, 5, "origin", 0};
  int vla[argc + 2];
  vla[0] = vla[1] = vla[2] = 9;
  counter += argc;
  return leaf(&p, argc + 2, 1.5) == c + vla[argc];
}
