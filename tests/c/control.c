// Calls, variable arguments, jumps, initializers, atomics and thread-local data.
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

struct Large { long numbers[5]; };
struct Mixed { float x, y; int tag; };
struct Node { const char *name; struct Node *next; long address; };
extern struct Node ring[2];
struct Node ring[2] = {{"first\t\"quoted\" \\ \xff", &ring[1], (long)&ring[1] + 8}, {&"second"[3], ring, 0}};
_Thread_local int per_thread[2] = {3, 4};
extern int absent(void) __attribute__((weak));
static volatile int three = 3;

__attribute__((noinline)) struct Large shifted(struct Large copy, signed char step) {
    for (int i = 0; i < 5; i++) copy.numbers[i] += step;
    return copy;
}

__attribute__((noinline)) struct Mixed swapped(struct Mixed m) { return (struct Mixed){m.y, m.x, -m.tag}; }

static double total(const char *kinds, ...) {
    va_list list, again;
    va_start(list, kinds);
    va_copy(again, list);
    double sum = 0;
    for (; *kinds; kinds++) sum += *kinds == 'd' ? va_arg(list, double) : *kinds == 'i' ? va_arg(list, int) : va_arg(list, struct Large).numbers[4];
    sum *= va_arg(again, int);
    va_end(list), va_end(again);
    return sum;
}

static int run(const unsigned char *program) {
    static const void *const operations[] = {&&add, &&twice, &&stop};
    int value = 0;
    goto *operations[*program++];
add:
    value += three;
    goto *operations[*program++];
twice:
    value *= 2;
    goto *operations[*program++];
stop:
    return value;
}

__attribute__((noinline)) const char *name_of(int number) {
    switch (number) {
    case 0: return "zero";
    case 1: return "one";
    case 2: return "two";
    case 3: return "three";
    case 4: return "four";
    default: return "many";
    }
}

inline int halve(int x) { return x / 2; }
extern int halve(int);
static int ascending(const void *a, const void *b) { return *(const int *)a - *(const int *)b; }

int main(void) {
    struct Large large = {{1, 2, 3, 4, 5}}, moved = shifted(large, -three);
    struct Mixed mixed = swapped((struct Mixed){1.5f, three, 7});
    printf("%ld %ld %g %g %d\n", large.numbers[4], moved.numbers[4], mixed.x, mixed.y, mixed.tag);
    printf("%g\n", total("idiiiiiLdddddddddi", 2, 0.5, 1, 1, 1, 1, 1, large, 1., 1., 1., 1., 1., 1., 1., 1., 1., 9));
    printf("%s %s %ld\n", ring[0].name, ring[0].next->name, ring[0].address - (long)ring);
    printf("%d %d %d\n", run((const unsigned char[]){0, 1, 0, 1, 2}), absent ? absent() : -1, halve(per_thread[1] += three));

    for (int length = 1; length < 7; length++) {
        int numbers[length];
        for (int i = 0; i < length; i++) numbers[i] = i * 7 % 5;
        qsort(numbers, length, sizeof(int), ascending);
        if (__builtin_expect(numbers[0] != 0, 0)) abort();
        printf("%s ", name_of(numbers[length - 1] + length / 6));
    }

    atomic_int counter = 10;
    _Atomic float level = 1.5f;
    int expected = 0, plain = 12;
    atomic_fetch_sub(&counter, three), atomic_fetch_or(&counter, 32), level += 2;
    int first = atomic_compare_exchange_strong(&counter, &expected, 1), second = atomic_compare_exchange_strong(&counter, &expected, 2);
    __atomic_fetch_nand(&plain, 10, __ATOMIC_RELAXED), __atomic_fetch_max(&plain, -20, __ATOMIC_SEQ_CST);
    atomic_thread_fence(memory_order_seq_cst);
    __asm__ volatile("" ::: "memory");
    printf("%d %d %d %d %g %d\n", first, second, expected, atomic_exchange(&counter, 0), (double)level, plain);
}
