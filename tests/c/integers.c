// Odd widths, bit-fields and the integer builtins, on operands that no compiler can foresee.
#include <stdint.h>
#include <stdio.h>
#include <string.h>

typedef unsigned long long u64;
static const volatile u64 samples[] = {0, 1, 2, 5, 0x7f, 0x80, 0xffff, 0x7fffff, 0x800000, 0x7fffffff, 0x80000000,
    0xffffffff, 0x123456789abcdef0, 0x7fffffffffffffff, 0x8000000000000000, -3ull, -1ull};
static u64 hash;
static void mix(unsigned __int128 x) { hash = (hash ^ (u64)x) * 0x100000001b3 + (u64)(x >> 64); hash ^= hash >> 29; }

#define EACH_PAIR(name, T, ...)                                              \
    static void name(void) {                                                 \
        for (int i = 0; i < 17; i++)                                         \
            for (int j = 0; j < 17; j++) {                                   \
                T a = (T)samples[i], b = (T)((__int128)(long long)samples[j] * (j % 3 ? 1 : (long long)samples[i])); \
                __VA_ARGS__                                                  \
            }                                                                \
        printf("%s %llx\n", #name, hash);                                    \
    }

#define WIDTH(N)                                                                                         \
    typedef unsigned _BitInt(N) U##N;                                                                    \
    typedef _BitInt(N) S##N;                                                                             \
    __attribute__((noinline)) S##N pass##N(S##N x, U##N y) { return (S##N)((U##N)x + y); }               \
    EACH_PAIR(width##N, U##N, S##N x = a, y = b, r; U##N u; int n = samples[j] % N;                      \
        mix(a + b); mix(a - b); mix(a * b); mix(~a); mix(a << n); mix(a >> n); mix(x >> n);              \
        mix(x < y); mix(a < b); mix(pass##N(x, b)); mix((long long)((double)x / 1e30 * 1e10));           \
        if (b) mix(a / b), mix(a % b);                                                                   \
        if (y && y != -1) mix(x / y), mix(x % y);                                                        \
        mix(__builtin_add_overflow(x, y, &r)); mix(r); mix(__builtin_sub_overflow(x, y, &r)); mix(r);    \
        mix(__builtin_add_overflow(a, b, &u)); mix(u); mix(__builtin_sub_overflow(a, b, &u)); mix(u);    \
        mix(__builtin_mul_overflow(a, b, &u)); mix(u);                                                   \
        if (N <= 64) mix(__builtin_mul_overflow(x, y, &r)), mix(r);                                      \
        mix(__builtin_clzg(a, N)); mix(__builtin_ctzg(a, N)); mix(__builtin_popcountg(a));)
WIDTH(3) WIDTH(17) WIDTH(24) WIDTH(32) WIDTH(48) WIDTH(64) WIDTH(100) WIDTH(128)

EACH_PAIR(builtins, u64, int r; long long wide;
    mix(__builtin_mul_overflow((unsigned)a, (int)b, &r)); mix(r);
    mix(__builtin_add_overflow(a, (long long)b, &wide)); mix(wide);
    mix(__builtin_bswap16(a)); mix(__builtin_bswap64(a)); mix(__builtin_bitreverse8(a)); mix(__builtin_bitreverse32(a));
    mix(__builtin_rotateleft16(a, b)); mix(__builtin_rotateright64(a, b));
    int n = b & 63; mix(n ? a << n | b >> (64 - n) : a); mix(n ? a >> n | b << (64 - n) : a);
    mix(__builtin_elementwise_add_sat((int)a, (int)b)); mix(__builtin_elementwise_sub_sat(a, b));
    mix((a > b) - (a < b)); mix(__builtin_parityll(a)); mix(__builtin_ffsll(a)); mix(__builtin_constant_p(a));)

struct __attribute__((packed)) Fields { int low : 5; long long middle : 40; unsigned high : 11; char after; };
struct Three { char bytes[3]; };
__attribute__((noinline)) struct Three reversed(struct Three t) { return (struct Three){{t.bytes[2], t.bytes[1], t.bytes[0]}}; }

EACH_PAIR(fields, u64, struct Fields f; memset(&f, 0x55, sizeof f);
    f.middle = a; f.low = b; f.high += a; mix(f.low); mix(f.middle); mix(f.high); mix(f.after);
    struct Three t = reversed((struct Three){{a, b, a >> 8}}); mix(t.bytes[0]); mix(t.bytes[1]); mix(t.bytes[2]);)

// clang reads and writes all of these as one integer.
struct __attribute__((packed)) Long { int a : 29; long long b : 61; unsigned __int128 c : 70; __int128 d : 99; _Bool e : 1; int f : 17; };
struct Long initialized = {-5, 1, 2, -3, 1, 4};

EACH_PAIR(long_fields, unsigned __int128, struct Long l = initialized; mix(l.d);
    l.b = a; l.c = b; l.d = -b; l.e = a & 1; l.f ^= b; l.a += a & 255;
    mix(l.a); mix(l.b); mix(l.c); mix(l.d); mix(l.e); mix(l.f);)

int main(void) {
    width3(), width17(), width24(), width32(), width48(), width64(), width100(), width128(), builtins(), fields(), long_fields();
}
