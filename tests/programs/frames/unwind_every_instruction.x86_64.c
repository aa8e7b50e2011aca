// Single-steps through frames of every shape, and unwinds from each instruction to the same caller and registers.
#define _GNU_SOURCE
#include <signal.h>
#include <stdint.h>
#include <ucontext.h>
#include <unwind.h>
#define NOINLINE __attribute__((noinline))
enum { TRAP_FLAG = 0x100 };
static volatile int checking, steps, bad, limit = 3;
static volatile long sink;
static void *volatile escape;

struct view { uintptr_t registers[7]; int found; };
static struct view expected;
static void outer(void);

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *data) {
  static const int preserved[] = {3, 6, 12, 13, 14, 15};
  struct view *view = data;
  if (_Unwind_GetRegionStart(context) != (uintptr_t)outer) return _URC_NO_REASON;
  for (int i = 0; i < 6; i++) view->registers[i] = _Unwind_GetGR(context, preserved[i]);
  view->registers[6] = _Unwind_GetCFA(context);
  view->found = 1;
  return _URC_END_OF_STACK;
}

static void step(int number, siginfo_t *info, void *data) {
  greg_t *flags = &((ucontext_t *)data)->uc_mcontext.gregs[REG_EFL];
  if (number == SIGUSR1) *flags ^= TRAP_FLAG;
  if (number == SIGUSR1 || !checking) return;
  struct view view = {0};
  _Unwind_Backtrace(visit, &view);
  if (!steps++) expected = view;
  bad |= !view.found;
  for (int i = 0; i < 7; i++) bad |= view.registers[i] != expected.registers[i];
}

NOINLINE long leaf(long x) { return sink + x; }
NOINLINE long early(long a, long b) {
  if (a == 0) return b;
  if (b == 0) return a;
  return leaf(a) * b + leaf(b) * a;
}
NOINLINE void rejoins(long a) {
  if (a & 1) sink = leaf(a) + a;
  sink = sink * 3 + 1;
  if (sink & 4) sink = 0;
}
NOINLINE long many_exits(long a, long b, long c) {
  for (long i = 0; i < a; i++) {
    if (leaf(i) == b) return leaf(c);
    if (leaf(b) == c) return a;
  }
  return leaf(a) + b + c;
}
NOINLINE long dynamic(long n) {
  _Alignas(64) char fixed[8];
  char sized[n + 1];
  escape = fixed, escape = sized;
  return leaf(n) + n;
}
NOINLINE void inner(void) {
  checking = 1;
  for (long a = 0; a < limit; a++)
    for (long b = 0; b < limit; b++) {
      sink = 0;
      sink = early(a, b) + many_exits(a, b, 2) + dynamic(a);
      rejoins(b);
    }
  checking = 0;
}
NOINLINE static void outer(void) {
  raise(SIGUSR1);
  inner();
  raise(SIGUSR1);
  sink = 0;
}

int main(void) {
  struct sigaction action = {.sa_sigaction = step, .sa_flags = SA_SIGINFO};
  sigaction(SIGUSR1, &action, 0);
  sigaction(SIGTRAP, &action, 0);
  outer();
  return bad ? 1 : steps < 500 ? 2 : 0;
}
