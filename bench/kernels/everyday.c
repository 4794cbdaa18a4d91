// Loops as people write them without thinking of vectors: searches, flags, unsigned indices, recurrences.

#include <stdbool.h>
#include <stdint.h>

// bench n=2003 out=f32[n] a=f32[n] b=f32[1]
void either_mode(long n, float *restrict out, const float *a, const float *b) {
    bool is_root = b[0] > 2;
    for (long i = 0; i < n; i++) {
        if (is_root) out[i] = __builtin_sqrtf(a[i]) / 3;
        else out[i] = a[i] + 1;
    }
}

// bench n=4003 out=i32[1] a=i16[n]
void is_clipped(long n, int32_t *restrict out, const int16_t *a) {
    bool clipped = false;
    for (long i = 0; i < n; i++)
        if (a[i] < -32000) clipped = true;
    *out = clipped;
}

// bench n=3003 out=i32[1] a=i32[n]
void last_above(long n, int32_t *restrict out, const int32_t *a) {
    int last = -1;
    for (int i = 0; i < n; i++)
        if (a[i] > 1000) last = i;
    *out = last;
}

// bench n=2003 out=f32[1] a=f32[n] exact
void largest(long n, float *restrict out, const float *a) {
    float most = -1e30f;
    for (long i = 0; i < n; i++) most = a[i] > most ? a[i] : most;
    *out = most;
}

// bench n=48 out=f32[n*n] a=f32[n*n] exact
void unsigned_rows(long n, float *restrict out, const float *a) {
    unsigned width = n;
    for (unsigned y = 0; y < width; y++)
        for (unsigned x = 0; x < width; x++) out[y * width + x] = a[y * width + x] * 2;
}

// bench n=4000 out=u8[n] a=u8[n]
void invert_backwards(long n, uint8_t *out, const uint8_t *a) {
    for (long i = n; i-- > 0;) out[i] = ~a[i];
}

// bench n=100 out=f32[16*n] a=f32[16*n] b=f32[16*n]
void small_products(long n, float *restrict out, const float *a, const float *b) {
    for (long m = 0; m < n; m++, out += 16, a += 16, b += 16)
        for (int i = 0; i < 4; i++)
            for (int j = 0; j < 4; j++) {
                float sum = 0;
                for (int k = 0; k < 4; k++) sum += a[4 * i + k] * b[4 * k + j];
                out[4 * i + j] = sum;
            }
}

// bench n=40 out=f32[n*n] a=f32[n*n+2*n+2] b=f32[9]
void convolve(long n, float *restrict out, const float *a, const float *b) {
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) {
            float sum = 0;
            for (int i = 0; i < 3; i++)
                for (int j = 0; j < 3; j++) sum += a[(y + i) * n + x + j] * b[3 * i + j];
            out[y * n + x] = sum;
        }
}

// bench n=2000 out=f32[n+1] a=f32[n+1]
void low_pass(long n, float *restrict out, const float *a) {
    out[0] = a[0];
    for (long i = 1; i <= n; i++) out[i] = 0.5f * out[i - 1] + a[i];
}
