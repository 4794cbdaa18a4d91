// Signal processing and physics.

#include <stddef.h>
#include <stdint.h>

// bench n=2000 out=f32[n] a=f32[n+32] b=f32[32]
void fir(long n, float *restrict out, const float *a, const float *b) {
    long taps = n / 64;
    for (long i = 0; i < n; i++) {
        float sum = 0;
        for (long k = 0; k < taps; k++) sum += a[i + k] * b[k];
        out[i] = sum;
    }
}

// bench n=2003 out=f32[n] a=f32[n+4]
void smooth(long n, float *out, const float *a) {
    static const float weights[5] = {0.1f, 0.2f, 0.4f, 0.2f, 0.1f};
    for (int i = 0; i < n; i++) {
        float sum = 0;
        for (int k = 0; k < 5; k++) sum += weights[k] * a[i + k];
        out[i] = sum;
    }
}

// bench n=2003 out=f32[n] a=f32[n] exact
void reverse(long n, float *restrict out, const float *a) {
    for (size_t i = 0; i < (size_t)n; i++) out[i] = a[n - 1 - i];
}

// bench n=1501 out=f32[n] a=f32[2*n]
void magnitude(long n, float *restrict out, const float *a) {
    for (long i = 0; i < n; i++) out[i] = __builtin_sqrtf(a[2 * i] * a[2 * i] + a[2 * i + 1] * a[2 * i + 1]);
}

// bench n=3001 out=i16[2*n] a=i16[n] b=i16[n]
void interleave_stereo(long n, int16_t *restrict out, const int16_t *a, const int16_t *b) {
    for (long i = 0; i < n; i++) {
        out[2 * i] = a[i];
        out[2 * i + 1] = b[i];
    }
}

// bench n=4001 out=i16[n] a=i16[n] b=i16[n]
void mix_q15(long n, int16_t *out, const int16_t *a, const int16_t *b) {
    for (unsigned i = 0; i < (unsigned)n; i++) {
        int sum = (a[i] * 23170 >> 15) + (b[i] * 11585 >> 15);
        out[i] = sum > 32767 ? 32767 : sum < -32768 ? -32768 : sum;
    }
}

// bench n=3001 out=f32[n] a=f32[n] exact
void difference(long n, float *restrict out, const float *a) {
    float previous = 0;
    for (long i = 0; i < n; i++) {
        out[i] = a[i] - previous;
        previous = a[i];
    }
}

// bench n=3001 out=f32[1] a=f32[n] exact
void peak(long n, float *restrict out, const float *a) {
    float most = 0;
    for (long i = 0; i < n; i++) most = __builtin_fmaxf(most, __builtin_fabsf(a[i]));
    *out = most;
}

// bench n=2001 out=f32[n] a=f32[n]
void fade_in(long n, float *restrict out, const float *a) {
    float step = 1.0f / n;
    for (int i = 0; i < n; i++) out[i] = a[i] * (i * step);
}

// bench n=1001 out=f64[n] a=f64[n] b=f64[n]
void verlet(long n, double *out, const double *a, const double *b) {
    for (const double *end = a + n; a != end; a++, b++, out++) *out = 0.5 * *out + *a * 0.01 + *b * 0.00005;
}

// bench n=700 out=f32[3*n] a=f32[3*n]
void normalize_points(long n, float *restrict out, const float *a) {
    for (long i = 0; i < n; i++) {
        float x = a[3 * i], y = a[3 * i + 1], z = a[3 * i + 2];
        float scale = 1 / __builtin_sqrtf(x * x + y * y + z * z + 1e-3f);
        out[3 * i] = x * scale;
        out[3 * i + 1] = y * scale;
        out[3 * i + 2] = z * scale;
    }
}

// bench n=200 out=f32[n] a=f32[n] b=f32[n]
void potential(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++) {
        float sum = 0;
        for (long j = 0; j < n; j++) {
            float dx = a[i] - a[j], dy = b[i] - b[j];
            sum += 1 / (dx * dx + dy * dy + 0.1f);
        }
        out[i] = sum;
    }
}

// bench n=60 out=f64[n] a=f64[n*n] b=f64[n]
void matrix_vector(long n, double *restrict out, const double *a, const double *b) {
#pragma clang fp reassociate(on)
    for (int i = 0; i < n; i++) {
        out[i] = 0;
        for (int j = 0; j < n; j++) out[i] += a[i * n + j] * b[j];
    }
}

// bench n=3001 out=f32[n] a=f32[n] b=f32[n] exact
void keep_positive(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++)
        if (a[i] > 0) out[i] = b[i];
}
