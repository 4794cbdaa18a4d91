// Loops over prices, table columns, sensor readings and meshes. They are not built in, and only long test
// runs sweep them.

#include <stddef.h>
#include <stdint.h>

// bench n=2000 out=f64[n] a=f64[n+1]
void daily_returns(long n, double *restrict out, const double *a) {
    for (long i = 0; i < n; i++) out[i] = (a[i + 1] - a[i]) / (2 + a[i]);
}

// bench n=2000 out=f32[n] a=f32[n] b=f32[n]
void option_payoff(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++) {
        float held = 0.49f * a[i] + 0.5f * b[i], exercised = 0.25f - a[i];
        out[i] = held > exercised ? held : exercised;
    }
}

// bench n=4000 out=u8[n] a=i32[n] b=i16[n]
void rows_in_range(long n, uint8_t *restrict out, const int32_t *a, const int16_t *b) {
    for (long i = 0; i < n; i++) out[i] = a[i] >= -1000000 && a[i] < 900000000 && b[i] != 7;
}

// bench n=2000 out=i32[n] a=i32[n] b=u8[n]
void fill_nulls(long n, int32_t *restrict out, const int32_t *a, const uint8_t *b) {
    for (long i = 0; i < n; i++) out[i] = b[i >> 3] >> (i & 7) & 1 ? a[i] : -1;
}

// bench n=2000 out=u32[n] a=u32[n]
void hours_of_day(long n, uint32_t *restrict out, const uint32_t *a) {
    for (long i = 0; i < n; i++) out[i] = a[i] / 3600 % 24;
}

// bench n=2000 out=u64[1] a=u32[n] b=u32[n]
void total_price(long n, uint64_t *restrict out, const uint32_t *a, const uint32_t *b) {
    uint64_t total = 0;
    for (long i = 0; i < n; i++) total += (uint64_t)a[i] * b[i];
    *out = total;
}

// bench n=4000 out=u8[n] a=u8[n]
void complement_bases(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        switch (a[n - 1 - i]) {
        case 'A': out[i] = 'T'; break;
        case 'C': out[i] = 'G'; break;
        case 'G': out[i] = 'C'; break;
        case 'T': out[i] = 'A'; break;
        default: out[i] = 'N';
        }
    }
}

// bench n=1000 out=u8[n] a=u8[4*n]
void pack_bases(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        unsigned packed = 0;
        for (int k = 0; k < 4; k++) packed |= (a[4 * i + k] >> 1 & 3) << 2 * k;
        out[i] = packed;
    }
}

// bench n=2000 out=i16[n] a=i16[n+1] b=i16[n]
void alignment_row(long n, int16_t *restrict out, const int16_t *a, const int16_t *b) {
    for (long i = 0; i < n; i++) {
        int diagonal = a[i] / 2 + (b[i] & 7), gap = a[i + 1] / 2 - 2;
        int best = diagonal > gap ? diagonal : gap;
        out[i] = best > 0 ? best : 0;
    }
}

// bench n=500 out=f32[n] a=f32[6*n]
void triangle_areas(long n, float *restrict out, const float *a) {
    for (long i = 0; i < n; i++) {
        const float *p = a + 6 * i;
        out[i] = 0.5f * __builtin_fabsf((p[2] - p[0]) * (p[5] - p[1]) - (p[4] - p[0]) * (p[3] - p[1]));
    }
}

// bench n=2000 out=i32[1] a=f32[n] b=f32[n]
void points_in_circle(long n, int32_t *restrict out, const float *a, const float *b) {
    int inside = 0;
    for (int i = 0; i < n; i++)
        if (a[i] * a[i] + b[i] * b[i] < 0.7f) inside++;
    *out = inside;
}

// bench n=1000 out=i32[n] a=f32[2*n]
void grid_cells(long n, int32_t *restrict out, const float *a) {
    for (long i = 0; i < n; i++) out[i] = (int)((a[2 * i + 1] + 1) * 31.5f) * 64 + (int)((a[2 * i] + 1) * 31.5f);
}

// bench n=2000 out=f32[n] a=u16[n] b=f32[4]
void calibrate_sensor(long n, float *restrict out, const uint16_t *a, const float *b) {
    for (long i = 0; i < n; i++) {
        float raw = (a[i] & 0xfff) * (1.0f / 4096);
        out[i] = a[i] & 0x8000 ? 0 : b[0] + raw * (b[1] + raw * (b[2] + raw * b[3]));
    }
}

// bench n=1000 out=f64[n] a=f64[n] b=f64[n]
void kalman_gains(long n, double *restrict out, const double *a, const double *b) {
    for (long i = 0; i < n; i++) {
        double variance = a[i] * a[i] + 0.01, gain = variance / (variance + 0.3);
        out[i] = a[i] + gain * (b[i] - a[i]);
    }
}

// bench n=2000 out=u32[n] a=u32[n]
void xorshift_streams(long n, uint32_t *restrict out, const uint32_t *a) {
    for (long i = 0; i < n; i++) {
        uint32_t x = a[i];
        x ^= x << 13;
        x ^= x >> 17;
        out[i] = x ^ x << 5;
    }
}

// bench n=4000 out=u8[n] a=u8[n] b=u8[n]
void galois_parity(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (long i = 0; i < n; i++) out[i] = (a[i] << 1 ^ (a[i] & 0x80 ? 0x1d : 0)) ^ b[i];
}

// bench n=64 out=f32[n] a=f32[n*n]
void column_maxima(long n, float *restrict out, const float *a) {
    for (long x = 0; x < n; x++) out[x] = a[x];
    for (long y = 1; y < n; y++)
        for (long x = 0; x < n; x++)
            if (a[y * n + x] > out[x]) out[x] = a[y * n + x];
}

// bench n=50 out=f32[n*n] a=f32[n] b=f32[n]
void outer_product(long n, float *restrict out, const float *a, const float *b) {
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) out[y * n + x] = a[y] * b[x];
}

// bench n=48 out=f64[n*n] a=f64[(n+2)*(n+2)]
void upwind_step(long n, double *restrict out, const double *a) {
    for (long y = 0; y < n; y++)
        for (long x = 0; x < n; x++) {
            const double *p = a + (y + 1) * (n + 2) + x + 1;
            double slope = *p > 0 ? *p - p[-1] : p[1] - *p;
            out[y * n + x] = *p - 0.1 * *p * slope + 0.01 * (p[n + 2] + p[-n - 2] - 2 * *p);
        }
}

// bench n=2000 out=i16[n] a=i16[n] b=i16[n]
void haar_lift(long n, int16_t *restrict out, const int16_t *a, const int16_t *b) {
    for (long i = 1; i < n; i++) out[i] = a[i] + ((b[i - 1] + b[i] + 2) >> 2);
}

// bench n=2000 out=i64[1] a=i64[n]
void is_sorted(long n, int64_t *restrict out, const int64_t *a) {
    int sorted = 1;
    for (long i = 1; i < n; i++) sorted &= a[i - 1] <= a[i];
    *out = sorted;
}

// bench n=4000 out=i8[n] a=i8[n] b=i8[n]
void check_node(long n, int8_t *restrict out, const int8_t *a, const int8_t *b) {
    for (long i = 0; i < n; i++) {
        int x = a[i] < 0 ? -a[i] : a[i], y = b[i] < 0 ? -b[i] : b[i], least = x < y ? x : y;
        out[i] = (a[i] ^ b[i]) < 0 ? -least : least;
    }
}
