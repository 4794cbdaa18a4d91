// Images, quantized inference and text.

#include <stddef.h>
#include <stdint.h>

// bench n=4001 out=u8[n] a=u8[3*n]
void grey(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) out[i] = (77 * a[3 * i] + 150 * a[3 * i + 1] + 29 * a[3 * i + 2]) >> 8;
}

// bench n=6001 out=u8[n] a=u8[n] b=u8[n] c=u8[n]
void alpha_blend(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b, const uint8_t *c) {
    for (long i = 0; i < n; i++) out[i] = (a[i] * c[i] + b[i] * (255 - c[i])) / 255;
}

// bench n=8001 out=u32[1] a=u8[n] b=u8[n]
void absolute_differences(long n, uint32_t *restrict out, const uint8_t *a, const uint8_t *b) {
    uint32_t sum = 0;
    for (long i = 0; i < n; i++) sum += __builtin_abs(a[i] - b[i]);
    *out = sum;
}

// bench n=100 out=u8[n*n] a=u8[n*n]
void sobel(long n, uint8_t *restrict out, const uint8_t *a) {
    int width = n;
    for (int y = 1; y < width - 1; y++)
        for (int x = 1; x < width - 1; x++) {
            const uint8_t *p = a + y * width + x;
            int across = p[1 - width] + 2 * p[1] + p[1 + width] - p[-1 - width] - 2 * p[-1] - p[width - 1];
            int strength = across < 0 ? -across : across;
            out[y * width + x] = strength > 255 ? 255 : strength;
        }
}

// bench n=4001 out=u8[n] a=u8[2*n]
void halve(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) out[i] = (a[2 * i] + a[2 * i + 1] + 1) >> 1;
}

// bench n=2001 out=u8[4*n] a=u8[4*n]
void swap_channels(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        out[4 * i] = a[4 * i + 2];
        out[4 * i + 1] = a[4 * i + 1];
        out[4 * i + 2] = a[4 * i];
        out[4 * i + 3] = a[4 * i + 3];
    }
}

// bench n=4001 out=f32[n] a=i8[n] b=f32[1] exact
void dequantize(long n, float *out, const int8_t *a, const float *b) {
    for (long i = 0; i < n; i++) out[i] = (a[i] - 3) * *b;
}

// bench n=3001 out=i8[n] a=i32[n]
void requantize(long n, int8_t *restrict out, const int32_t *a) {
    for (long i = 0; i < n; i++) {
        int32_t scaled = ((a[i] >> 12) * 301 + 32768) >> 20;
        out[i] = scaled < 0 ? 0 : scaled > 127 ? 127 : scaled;
    }
}

// bench n=4001 out=i64[1] a=i16[n] b=i16[n]
void wide_dot(long n, int64_t *restrict out, const int16_t *a, const int16_t *b) {
    int64_t sum = 0;
    for (long i = 0; i < n; i++) sum += a[i] * b[i];
    *out = sum;
}

// bench n=64 out=i32[n] a=i8[4*n*n] b=i8[4*n]
void dense_layer(long n, int32_t *restrict out, const int8_t *a, const int8_t *b) {
    for (long row = 0; row < n; row++) {
        int32_t sum = 0;
        for (long i = 0; i < 4 * n; i++) sum += a[row * 4 * n + i] * b[i];
        out[row] = sum > 0 ? sum : 0;
    }
}

// bench n=8001 out=u8[n] a=u8[n]
void upper_case(long n, char *out, const char *a) {
    for (long i = 0; i < n; i++) out[i] = a[i] >= 'a' && a[i] <= 'z' ? a[i] - 32 : a[i];
}

// bench n=8001 out=i32[1] a=u8[n]
void count_lines(long n, int32_t *restrict out, const char *a) {
    int32_t lines = 0;
    for (long i = 0; i < n; i++)
        if (a[i] == '\n') lines++;
    *out = lines;
}

// bench n=8001 out=u32[256] a=u8[n]
void histogram(long n, uint32_t *restrict out, const uint8_t *a) {
    for (int i = 0; i < 256; i++) out[i] = 0;
    for (long i = 0; i < n; i++) out[a[i]]++;
}

// bench n=4001 out=u8[n] a=u8[n] b=u8[256]
void translate(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (long i = 0; i < n; i++) out[i] = b[a[i]];
}

// bench n=3001 out=i32[1] a=i32[n]
void sum_if_odd(long n, int32_t *restrict out, const int32_t *a) {
    uint32_t sum = 0;
    for (long i = 0; i < n; i++)
        if (a[i] & 1) sum += a[i] / 7;
    *out = sum;
}

// bench n=3001 out=i32[n] a=i32[n]
void running_sum(long n, uint32_t *restrict out, const uint32_t *a) {
    uint32_t sum = 0;
    for (long i = 0; i < n; i++) out[i] = sum += a[i];
}

// bench n=3001 out=i32[1] a=f32[n]
void arg_max(long n, int32_t *restrict out, const float *a) {
    int best = 0;
    float most = a[0];
    for (int i = 1; i < n; i++)
        if (a[i] > most) most = a[i], best = i;
    *out = best;
}

// bench n=8001 out=u8[n] a=u8[n]
void copy_bytes(long n, uint8_t *restrict out, const uint8_t *a) {
    while (n--) *out++ = *a++;
}
