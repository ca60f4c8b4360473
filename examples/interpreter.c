/* A small stack machine that calls a function for each instruction, as many interpreters and
 * object-oriented programs do. hardened-gcc.toml and hardened-clang.toml build it. */
#include <inttypes.h>
#include <stdio.h>

struct machine {
    uint64_t stack[4], *top;
    uint64_t sum, counter;
    int next;
};

static void load_sum(struct machine *m) { *++m->top = m->sum; }
static void load_counter(struct machine *m) { *++m->top = m->counter; }
static void duplicate(struct machine *m) { m->top[1] = m->top[0]; m->top++; }
static void multiply(struct machine *m) { m->top[-1] *= m->top[0]; m->top--; }
static void add(struct machine *m) { m->top[-1] += m->top[0]; m->top--; }
static void store_sum(struct machine *m) { m->sum = *m->top--; }
static void loop(struct machine *m) { m->next = --m->counter ? 0 : -1; }

/* sum += counter * counter. Not const, so that the compiler has to keep the indirect calls. */
void (*program[])(struct machine *) = {
    load_sum, load_counter, duplicate, multiply, add, store_sum, loop,
};

int main(void) {
    const uint64_t n = 2000000;
    struct machine m = {.counter = n};
    m.top = m.stack;
    while (m.next >= 0)
        program[m.next++](&m);
    printf("%" PRIu64 "\n", m.sum);
    return m.sum != n * (n + 1) * (2 * n + 1) / 6;
}
