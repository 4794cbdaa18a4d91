// Naive matrix products.

#include <stdint.h>

// test up to n=19
// bench n=256 out=f32[n*n] a=f32[n*n] b=f32[n*n]
void matmul_f32(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) {
            float sum = 0;
            for (long k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
            out[i * n + j] = sum;
        }
}

// The accumulator lives in memory, and the size fits no tile.
// test up to n=19
// bench n=203 out=f32[n*n] a=f32[n*n] b=f32[n*n]
void matmul_in_memory(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n * n; i++) out[i] = 0;
    for (long i = 0; i < n; i++)
        for (long k = 0; k < n; k++)
            for (long j = 0; j < n; j++) out[i * n + j] += a[i * n + k] * b[k * n + j];
}

// test up to n=19
// bench n=192 out=f32[n*n] a=f16[n*n] b=f16[n*n]
void matmul_f16(long n, float *restrict out, const _Float16 *a, const _Float16 *b) {
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) {
            float sum = 0;
            for (long k = 0; k < n; k++) sum += (float)a[i * n + k] * (float)b[k * n + j];
            out[i * n + j] = sum;
        }
}

// test up to n=19
// bench n=192 out=i8[n*n] a=u8[n*n] b=i8[n*n] c=f32[n]
void matmul_requantize(long n, int8_t *restrict out, const uint8_t *a, const int8_t *b, const float *c) {
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) {
            int32_t sum = 0;
            for (long k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
            int q = (int)__builtin_rintf((float)sum * (c[j] / 1024)) + 3;
            out[i * n + j] = q < -128 ? -128 : q > 127 ? 127 : q;
        }
}
