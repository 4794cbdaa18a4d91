// Loops over blocks, records and short rows: video, crypto, statistics, simulation, inference. They are not built
// in, and only long test runs sweep them.

#include <stddef.h>
#include <stdint.h>

// bench n=64 out=u32[n] a=u8[16*(n+16)] b=u8[256]
void motion_search(long n, uint32_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (long shift = 0; shift < n; shift++) {
        uint32_t sum = 0;
        for (int y = 0; y < 16; y++)
            for (int x = 0; x < 16; x++) sum += __builtin_abs(a[y * (n + 16) + shift + x] - b[16 * y + x]);
        out[shift] = sum;
    }
}

// bench n=50 out=i16[64*n] a=i16[64*n]
void butterflies(long n, int16_t *restrict out, const int16_t *a) {
    for (long block = 0; block < n; block++, out += 64, a += 64)
        for (int x = 0; x < 8; x++)
            for (int y = 0; y < 4; y++) {
                out[8 * y + x] = (a[8 * y + x] + a[8 * (7 - y) + x]) >> 1;
                out[8 * (y + 4) + x] = (a[8 * y + x] - a[8 * (7 - y) + x]) >> 1;
            }
}

// bench n=512 out=f32[2*n] a=f32[2*n] b=f32[n]
void fft_stage(long n, float *restrict out, const float *a, const float *b) {
    long half = n / 2;
    for (long k = 0; k < half; k++) {
        float wr = b[2 * k], wi = b[2 * k + 1], xr = a[2 * (k + half)], xi = a[2 * (k + half) + 1];
        float tr = wr * xr - wi * xi, ti = wr * xi + wi * xr;
        out[2 * k] = a[2 * k] + tr;
        out[2 * k + 1] = a[2 * k + 1] + ti;
        out[2 * (k + half)] = a[2 * k] - tr;
        out[2 * (k + half) + 1] = a[2 * k + 1] - ti;
    }
}

// bench n=200 out=u32[4*n] a=u32[4*n]
void quarter_rounds(long n, uint32_t *restrict out, const uint32_t *a) {
    for (long i = 0; i < n; i++) {
        uint32_t w = a[4 * i], x = a[4 * i + 1], y = a[4 * i + 2], z = a[4 * i + 3];
        for (int round = 0; round < 2; round++) {
            w += x, z ^= w, z = z << 16 | z >> 16;
            y += z, x ^= y, x = x << 12 | x >> 20;
            w += x, z ^= w, z = z << 8 | z >> 24;
            y += z, x ^= y, x = x << 7 | x >> 25;
        }
        out[4 * i] = w, out[4 * i + 1] = x, out[4 * i + 2] = y, out[4 * i + 3] = z;
    }
}

// bench n=3000 out=u16[1] a=u16[n]
void internet_checksum(long n, uint16_t *restrict out, const uint16_t *a) {
    uint32_t sum = 0;
    for (long i = 0; i < n; i++) sum += a[i];
    while (sum >> 16) sum = (sum & 0xffff) + (sum >> 16);
    *out = ~sum;
}

// bench n=1000 out=u64[n] a=u64[n]
void split_mix(long n, uint64_t *restrict out, const uint64_t *a) {
    for (long i = 0; i < n; i++) {
        uint64_t z = a[i] + 0x9e3779b97f4a7c15u;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9u;
        z = (z ^ z >> 27) * 0x94d049bb133111ebu;
        out[i] = z ^ z >> 31;
    }
}

// bench n=500 out=u32[n+1] a=u32[n] b=u32[n]
void long_addition(long n, uint32_t *restrict out, const uint32_t *a, const uint32_t *b) {
    uint64_t carry = 0;
    for (long i = 0; i < n; i++) {
        carry += (uint64_t)a[i] + b[i];
        out[i] = carry;
        carry >>= 32;
    }
    out[n] = carry;
}

// bench n=2000 out=f64[5] a=f32[n] b=f32[n]
void regression(long n, double *restrict out, const float *a, const float *b) {
#pragma clang fp reassociate(on)
    double x = 0, y = 0, xx = 0, xy = 0, yy = 0;
    for (long i = 0; i < n; i++) {
        double p = a[i], q = b[i];
        x += p, y += q, xx += p * p, xy += p * q, yy += q * q;
    }
    out[0] = x, out[1] = y, out[2] = xx, out[3] = xy, out[4] = yy;
}

// bench n=2000 out=i32[1] a=f32[n]
void position_of_least(long n, int32_t *restrict out, const float *a) {
    int best = 0;
    for (int i = 1; i < n; i++)
        if (a[i] < a[best]) best = i;
    *out = best;
}

// bench n=300 out=u8[n] a=f32[2*n] b=f32[16]
void nearest_centre(long n, uint8_t *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++) {
        float least = 1e30f;
        int best = 0;
        for (int k = 0; k < 8; k++) {
            float dx = a[2 * i] - b[2 * k], dy = a[2 * i + 1] - b[2 * k + 1], d = dx * dx + dy * dy;
            if (d < least) least = d, best = k;
        }
        out[i] = best;
    }
}

// bench n=2000 out=i32[1] a=i32[n]
void sum_of_positives(long n, int32_t *restrict out, const int32_t *a) {
    int32_t sum = 0;
    for (long i = 0; i < n; i++)
        if (a[i] > 0) sum += a[i] >> 12;
    *out = sum;
}

// bench n=4000 out=i64[1] a=u8[n]
void bright_total(long n, int64_t *restrict out, const uint8_t *a) {
    long sum = 0;
    for (long i = 0; i < n; i++)
        if (a[i] > 100) sum += a[i];
    *out = sum;
}

// bench n=50 out=f32[1] a=f32[n*64]
void frobenius(long n, float *restrict out, const float *a) {
#pragma clang fp reassociate(on)
    float sum = 0;
    for (long y = 0; y < n; y++)
        for (long x = 0; x < n; x++) sum += a[64 * y + x] * a[64 * y + x];
    *out = sum;
}

// bench n=500 out=f32[6*n] a=f32[6*n]
void bounce(long n, float *restrict out, const float *a) {
    struct particle {
        float position[3], velocity[3];
    } *to = (struct particle *)out;
    const struct particle *from = (const struct particle *)a;
    for (long i = 0; i < n; i++)
        for (int k = 0; k < 3; k++) {
            float v = from[i].velocity[k], p = from[i].position[k] + 0.125f * v;
            to[i].position[k] = p;
            to[i].velocity[k] = __builtin_fabsf(p) > 1 ? -v : v;
        }
}

// bench n=100 out=f32[n] a=f32[n] b=f32[n]
void gravity(long n, float *restrict out, const float *a, const float *b) {
#pragma clang fp reassociate(on)
    for (long i = 0; i < n; i++) {
        float force = 0;
        for (long j = 0; j < n; j++) {
            if (j == i) continue;
            float dx = a[j] - a[i], dy = b[j] - b[i], r2 = dx * dx + dy * dy + 0.5f;
            force += dx / (r2 * __builtin_sqrtf(r2));
        }
        out[i] = force;
    }
}

// bench n=500 out=u8[n] a=f32[n] b=f32[n]
void escape_time(long n, uint8_t *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++) {
        float x = 0, y = 0;
        int steps = 0;
        for (; steps < 20 && x * x + y * y < 4; steps++) {
            float next = x * x - y * y + a[i];
            y = 2 * x * y + b[i], x = next;
        }
        out[i] = steps;
    }
}

// bench n=40 out=f64[n*n] a=f64[n*n]
void eliminate(long n, double *restrict out, const double *a) {
    for (long i = 0; i < n * n; i++) out[i] = a[i];
    for (long k = 0; k < n; k++)
        for (long i = k + 1; i < n; i++) {
            double factor = out[i * n + k] / 64;
            for (long j = k + 1; j < n; j++) out[i * n + j] -= factor * out[k * n + j];
        }
}

// bench n=2000 out=f32[n] a=f32[n]
void gelu(long n, float *restrict out, const float *a) {
    for (long i = 0; i < n; i++) {
        float x = a[i], t = 0.79788f * (x + 0.044715f * x * x * x);
        t = t > 3 ? 3 : t < -3 ? -3 : t;
        out[i] = 0.5f * x * (1 + t * (27 + t * t) / (27 + 9 * t * t));
    }
}

// bench n=64 out=i8[32*n] a=f32[32*n]
void quantize_blocks(long n, int8_t *restrict out, const float *a) {
    for (long block = 0; block < n; block++, a += 32, out += 32) {
        float most = 0;
        for (int j = 0; j < 32; j++) most = __builtin_fmaxf(most, __builtin_fabsf(a[j]));
        float scale = most ? 127 / most : 0;
        for (int j = 0; j < 32; j++) out[j] = __builtin_rintf(a[j] * scale);
    }
}

// bench n=64 out=i32[n] a=u8[16*n] b=i8[32*n]
void nibble_dots(long n, int32_t *restrict out, const uint8_t *a, const int8_t *b) {
    for (long block = 0; block < n; block++) {
        int sum = 0;
        for (int j = 0; j < 16; j++)
            sum += ((a[16 * block + j] & 15) - 8) * b[32 * block + j] +
                   ((a[16 * block + j] >> 4) - 8) * b[32 * block + j + 16];
        out[block] = sum;
    }
}

// bench n=100 out=f32[16*n] a=f32[16*(n+2)] b=f32[48]
void depthwise(long n, float *restrict out, const float *a, const float *b) {
    for (long x = 0; x < n; x++)
        for (int channel = 0; channel < 16; channel++) {
            float sum = 0;
            for (int tap = 0; tap < 3; tap++) sum += a[16 * (x + tap) + channel] * b[16 * tap + channel];
            out[16 * x + channel] = sum > 0 ? sum : 0;
        }
}

// bench n=1500 out=f32[n] a=f32[n] b=f32[n] c=f32[n]
void adam(long n, float *restrict out, const float *a, const float *b, const float *c) {
    for (long i = 0; i < n; i++) {
        float m = 0.9f * b[i] + 0.1f * a[i], v = 0.999f * c[i] * c[i] + 0.001f * a[i] * a[i];
        out[i] = m / (__builtin_sqrtf(v) + 1e-3f);
    }
}

// bench n=1000 out=f32[3*n] a=u8[3*n]
void to_planes(long n, float *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++)
        for (int c = 0; c < 3; c++) out[c * n + i] = a[3 * i + c] * (1.0f / 255) - 0.5f;
}

// bench n=1000 out=i32[n] a=u8[3*n]
void unpack_24_bits(long n, int32_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) out[i] = (int32_t)(a[3 * i] << 8 | a[3 * i + 1] << 16 | (uint32_t)a[3 * i + 2] << 24) >> 8;
}

// bench n=2000 out=i16[2*n] a=i16[n+1]
void upsample(long n, int16_t *restrict out, const int16_t *a) {
    for (long i = 0; i < n; i++) {
        out[2 * i] = a[i];
        out[2 * i + 1] = (a[i] + a[i + 1]) / 2;
    }
}

// bench n=2000 out=i16[n] a=i16[n+16] b=i16[16]
void fixed_point_filter(long n, int16_t *restrict out, const int16_t *a, const int16_t *b) {
    for (long i = 0; i < n; i++) {
        int32_t sum = 0;
        for (int k = 0; k < 16; k++) sum += a[i + k] * (b[k] >> 5);
        out[i] = sum >> 15;
    }
}

// bench n=3000 out=u16[n] a=u8[n]
void to_utf16(long n, uint16_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) out[i] = a[i] < 128 ? a[i] : 0xfffd;
}

// bench n=3000 out=i64[1] a=u8[n+2] b=u8[3]
void count_matches(long n, int64_t *restrict out, const uint8_t *a, const uint8_t *b) {
    long count = 0;
    for (long i = 0; i < n; i++) count += a[i] == b[0] && a[i + 1] == b[1] && a[i + 2] == b[2];
    *out = count;
}

// bench n=200 out=i32[n] a=i32[n]
void insertion_sort(long n, int32_t *restrict out, const int32_t *a) {
    for (long i = 0; i < n; i++) {
        long j = i;
        for (; j > 0 && out[j - 1] > a[i]; j--) out[j] = out[j - 1];
        out[j] = a[i];
    }
}

// bench n=3000 out=u8[n]
void sieve(long n, uint8_t *restrict out) {
    for (long i = 0; i < n; i++) out[i] = i > 1;
    for (long p = 2; p * p < n; p++)
        if (out[p])
            for (long m = p * p; m < n; m += p) out[m] = 0;
}
