// Float constants, the float builtins, and vector types.
#include <math.h>
#include <stdio.h>
#include <string.h>

#define DUMP(object) dump(#object, &object, sizeof object)
static void dump(const char *name, const void *bytes, size_t size) {
    printf("%s", name);
    for (size_t i = 0; i < size; i++) printf("%s%02x", i % 4 ? "" : " ", ((const unsigned char *)bytes)[i]);
    puts("");
}

float singles[] = {0.1f, -1e30f, 1e-42f, -0.0f, INFINITY, -__builtin_nanf("5"), __builtin_nansf(""), 3.4028235e38f};
double doubles[] = {0.1, 1e300, 1.0 / 3, 5e-324, -INFINITY, __builtin_nan(""), __builtin_nans("7")};
_Float16 halves[] = {1, 0.1, 65504, 6e-8, -3.3e-5, INFINITY};
__bf16 brains[] = {1, 0.1, 3e38, 1e-40, -INFINITY};
static const volatile double samples[] = {0, -0.0, 0.5, -1.5, 2.5, 3.7, 1e-310, 1e9, INFINITY};

typedef float f32x4 __attribute__((vector_size(16)));
typedef int i32x4 __attribute__((vector_size(16)));
typedef short i16x8 __attribute__((vector_size(16)));
typedef _Bool mask4 __attribute__((ext_vector_type(4)));

__attribute__((noinline)) void vectors(f32x4 a, i32x4 b, int lane) {
    f32x4 mixed = __builtin_shufflevector(a, a * 2, 7, 0, 5, 2) + __builtin_convertvector(b, f32x4);
    mixed[lane] = a[3 - lane];
    i32x4 less = mixed < a;
    i16x8 halved = (i16x8)b >> 1;
    mask4 mask = __builtin_convertvector(less, mask4);
    DUMP(mixed), DUMP(less), DUMP(halved);
    printf("%d %d %d %g %d\n", __builtin_reduce_add(b), __builtin_reduce_min(b), __builtin_reduce_xor(halved),
           __builtin_reduce_max(a), mask[0] + 2 * mask[1] + 4 * mask[lane]);
}

__attribute__((noinline)) void conditional(int n, float *restrict out, const int *restrict picks, const float *restrict table) {
    for (int i = 0; i < n; i++)
        if (picks[i] & 1) out[i] = table[picks[i]] + 1;
}

int main(void) {
    DUMP(singles), DUMP(doubles), DUMP(halves), DUMP(brains);
    for (int i = 0; i < 9; i++) {
        double x = samples[i];
        float y = samples[(i + 3) % 8];
        printf("%a %a %a %a %a %a %a ", floor(x), ceil(x), trunc(x), round(x), rint(x), fabs(x), copysign(y, x));
        printf("%a %a %a ", fmin(x, y + 1), fmaxf(y, 1), fma(x, 3, y));
        printf("%d%d%d%d%d ", isnan(x) != 0, isinf(x) != 0, isnormal(x) != 0, signbit(x) != 0, fpclassify(x));
        if (isinf(x)) continue;
        int exponent;
        double whole, fraction = frexp(x, &exponent), rest = modf(x, &whole);
        printf("%a %d %a %a %a %a ", fraction, exponent, rest, whole, ldexp(x, i), fmod(x, 0.75));
        printf("%ld %ld %a %a %a %u\n", lround(x), lrint(x), sin(x), powf(2, y), sqrt(fabs(x)), (unsigned)fabs(x));
    }
    for (int lane = 0; lane < 4; lane++) vectors((f32x4){1, -2, samples[5], 4}, (i32x4){lane, -7, 100000, 3}, lane);

    float out[45] = {0}, table[45];
    int picks[45];
    for (int i = 0; i < 45; i++) picks[i] = i * i % 45, table[i] = i * samples[2];
    conditional(45, out, picks, table);
    DUMP(out);
}
