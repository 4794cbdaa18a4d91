// Control that leaves the usual order: constructors, guaranteed tail calls and `longjmp`.
#include <setjmp.h>
#include <stdio.h>

#define NOINLINE __attribute__((noinline))

static volatile long seven = 7;

__attribute__((constructor)) static void last(void) { puts("last constructor"); }
__attribute__((constructor(200))) static void second(void) { puts("second constructor"); }
__attribute__((constructor(101))) static void first(void) { puts("first constructor"); }
__attribute__((destructor(101))) static void final(void) { puts("final destructor"); }
__attribute__((destructor)) static void early(void) { puts("early destructor"); }

// Millions of calls deep, with arguments that change places on the stack.
static double odd(long n, long a, long b, long c, long d, long e, long f, long g, double x);
static double (*volatile indirect)(long, long, long, long, long, long, long, long, double) = odd;

static double even(long n, long a, long b, long c, long d, long e, long f, long g, double x) {
    if (n == 0) return x + a + 2 * b + 3 * c + 4 * d + 5 * e + 6 * f + 7 * g;
    volatile long local[3] = {a, b, c};
    __attribute__((musttail)) return indirect(n - 1, local[1], local[2], d, e, g, local[0], f, x + 0.5);
}

static double odd(long n, long a, long b, long c, long d, long e, long f, long g, double x) {
    if (n % 1000000 == 1) printf("%ld\n", a);
    __attribute__((musttail)) return even(n - 1, a + 1, b, c, d, e, g, f, x);
}

static jmp_buf back;

NOINLINE static void leave(long code) { longjmp(back, code); }
NOINLINE static long mix(long x) { return x * seven; }

typedef struct { long sum, count, spare; } Totals;

// The first values are dead on the path that jumps back, which has many of its own to spill.
NOINLINE static Totals survives(void) {
    long a = mix(1), b = mix(2), c = mix(3), d = mix(4), e = mix(5), f = mix(6), g = mix(7), h = mix(8);
    double x = mix(9);
    volatile long count = 0;
    if (setjmp(back) == 3) return (Totals){a + b * c + d * e + f * g + h + x, count};
    count++;
    long p = mix(a + 1), q = mix(b + 1), r = mix(c + 1), s = mix(d + 1), t = mix(e + 1), u = mix(f + 1);
    long v = mix(g + 1), w = mix(h + 1);
    double y = mix(x + 1);
    printf("%ld %g\n", mix(p) + q + r + s + t + u + v + w, y);
    leave(count);
    __builtin_unreachable();
}

int main(void) {
    printf("%.1f\n", even(4000000, 1, 2, 3, 4, 5, 6, 7, 0));
    Totals totals = survives();
    printf("%ld %ld\n", totals.sum, totals.count);
}
