// Stack frames of every shape, each walked by the unwinder from a call within it.
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <unwind.h>

#define NOINLINE __attribute__((noinline))

static void *outermost;
static volatile long seven = 7;

static _Unwind_Reason_Code step(struct _Unwind_Context *context, void *found) {
    *(int *)found |= _Unwind_GetRegionStart(context) == (uintptr_t)outermost;
    return _URC_NO_REASON;
}

// Whether the unwinder gets back to `run`. It takes arguments on the stack.
NOINLINE static long unwinds(void *data, long a, long b, long c, long d, long e, long f, long g) {
    int found = 0;
    _Unwind_Backtrace(step, &found);
    *(volatile char *)data += 1;
    // The caller must have kept the stack aligned, as this slot's address assumes.
    _Alignas(16) char slot;
    char *volatile address = &slot;
    return (uintptr_t)address % 16 * 100000 + found * 1000 + a + b + c + d + e + f + g;
}

#define WALK(data) unwinds(data, seven, seven, seven, seven, seven, seven, seven)

NOINLINE static long saves_registers(long n) {
    if (n == 0) return -1;
    char byte = 0;
    long a = seven * 2, b = seven * 3, c = seven * 4, d = seven * 5, e = seven * 6, f = seven * 7, g = seven * 8;
    return WALK(&byte) + a * n + (b ^ c) * (d ^ e) + (f ^ g) + byte;
}

NOINLINE static long over_aligned(long a, long b, long c, long d, long e, long f, long on_stack) {
    _Alignas(256) char bytes[300] = {1};
    char *volatile address = bytes;
    return WALK(bytes) + (uintptr_t)address % 256 + bytes[0] + on_stack * seven;
}

NOINLINE static long large(void) {
    char bytes[100000];
    memset(bytes, 3, sizeof bytes);
    return WALK(bytes) + bytes[0] + bytes[seven * 14000];
}

NOINLINE static long dynamic(long n) {
    _Alignas(64) long fixed[3] = {1, 2, 3};
    long sum = 0;
    for (long round = 1; round <= 200; round++) {
        char bytes[n * round];
        memset(bytes, 5, sizeof bytes);
        sum += WALK(bytes) + WALK(fixed) + bytes[0] + bytes[sizeof bytes - 1];
    }
    char *volatile aligned = __builtin_alloca_with_align(n, 128 * 8);
    return sum + fixed[0] + fixed[2] + (uintptr_t)aligned % 128;
}

NOINLINE static long leaf(long index) {
    volatile long table[9] = {9, 8, 7, 6, 5, 4, 3, 2, 1};
    return table[index];
}

NOINLINE static long run(void) {
    printf("%ld %ld %ld\n", saves_registers(0), saves_registers(seven), over_aligned(1, 2, 3, 4, 5, 6, seven));
    printf("%ld %ld %ld\n", large(), dynamic(seven * 100), leaf(seven));
    return seven;
}

int main(void) {
    outermost = run;
    return run() != 7;
}
