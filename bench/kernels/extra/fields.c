// More loops from many fields: audio, geometry, physics, inference, text, tables. They are not built in, and
// only long test runs sweep them.

#include <stddef.h>
#include <stdint.h>

// bench n=2000 out=f32[n] a=f32[n] b=f32[5]
void biquad(long n, float *restrict out, const float *a, const float *b) {
    float x1 = 0, x2 = 0, y1 = 0, y2 = 0;
    for (long i = 0; i < n; i++) {
        float y = b[0] * a[i] + b[1] * x1 + b[2] * x2 - 0.25f * b[3] * y1 - 0.25f * b[4] * y2;
        x2 = x1, x1 = a[i], y2 = y1, y1 = y;
        out[i] = y;
    }
}

// bench n=3000 out=i16[n] a=i16[n] b=i16[n]
void q15_multiply(long n, int16_t *restrict out, const int16_t *a, const int16_t *b) {
    for (long i = 0; i < n; i++) out[i] = (a[i] * b[i] + 0x4000) >> 15;
}

// bench n=3000 out=i32[1] a=i16[n]
void zero_crossings(long n, int32_t *restrict out, const int16_t *a) {
    int count = 0;
    for (long i = 1; i < n; i++) count += (a[i] < 0) != (a[i - 1] < 0);
    *out = count;
}

// bench n=2000 out=i64[1] a=i32[n] b=i32[n]
void fixed_point_energy(long n, int64_t *restrict out, const int32_t *a, const int32_t *b) {
    int64_t sum = 0;
    for (long i = 0; i < n; i++) sum += (int64_t)(a[i] >> 8) * (b[i] >> 8);
    *out = sum;
}

// bench n=1000 out=f32[4*n] a=f32[4*n] b=f32[4*n]
void quaternion_product(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++, out += 4, a += 4, b += 4) {
        out[0] = a[0] * b[0] - a[1] * b[1] - a[2] * b[2] - a[3] * b[3];
        out[1] = a[0] * b[1] + a[1] * b[0] + a[2] * b[3] - a[3] * b[2];
        out[2] = a[0] * b[2] - a[1] * b[3] + a[2] * b[0] + a[3] * b[1];
        out[3] = a[0] * b[3] + a[1] * b[2] - a[2] * b[1] + a[3] * b[0];
    }
}

// bench n=1000 out=f32[3*n] a=f32[3*n] b=f32[12]
void transform_points(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++)
        for (int r = 0; r < 3; r++)
            out[3 * i + r] =
                b[4 * r] * a[3 * i] + b[4 * r + 1] * a[3 * i + 1] + b[4 * r + 2] * a[3 * i + 2] + b[4 * r + 3];
}

// bench n=1000 out=f32[6] a=f32[3*n] exact
void bounding_box(long n, float *restrict out, const float *a) {
    float low[3] = {2, 2, 2}, high[3] = {-2, -2, -2};
    for (long i = 0; i < n; i++)
        for (int k = 0; k < 3; k++) {
            low[k] = __builtin_fminf(low[k], a[3 * i + k]);
            high[k] = __builtin_fmaxf(high[k], a[3 * i + k]);
        }
    for (int k = 0; k < 3; k++) out[k] = low[k], out[3 + k] = high[k];
}

// bench n=1000 out=f64[n] a=f64[n] b=f64[n]
void lennard_jones(long n, double *restrict out, const double *a, const double *b) {
    for (long i = 0; i < n; i++) {
        double r2 = a[i] * a[i] + b[i] * b[i] + 0.5, inverse = 1 / r2, sixth = inverse * inverse * inverse;
        out[i] = r2 < 1.5 ? 24 * sixth * (2 * sixth - 1) * inverse : 0;
    }
}

// bench n=20 out=f64[n*n*n] a=f64[n*n*n]
void heat_cube(long n, double *restrict out, const double *a) {
    for (long z = 1; z < n - 1; z++)
        for (long y = 1; y < n - 1; y++)
            for (long x = 1; x < n - 1; x++) {
                long i = (z * n + y) * n + x;
                out[i] = 0.4 * a[i] + 0.1 * (a[i - 1] + a[i + 1] + a[i - n] + a[i + n] + a[i - n * n] + a[i + n * n]);
            }
}

// bench n=70 out=u8[n*n] a=u8[n*n]
void life(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long y = 1; y < n - 1; y++)
        for (long x = 1; x < n - 1; x++) {
            int around = -(a[y * n + x] & 1);
            for (int dy = -1; dy <= 1; dy++)
                for (int dx = -1; dx <= 1; dx++) around += a[(y + dy) * n + x + dx] & 1;
            out[y * n + x] = around == 3 || (around == 2 && (a[y * n + x] & 1));
        }
}

// bench n=64 out=u32[n*n] a=u8[n*n]
void integral_image(long n, uint32_t *restrict out, const uint8_t *a) {
    for (long y = 0; y < n; y++) {
        uint32_t row = 0;
        for (long x = 0; x < n; x++) {
            row += a[y * n + x];
            out[y * n + x] = row + (y ? out[(y - 1) * n + x] : 0);
        }
    }
}

// bench n=1500 out=u8[4*n] a=u8[3*n]
void add_alpha(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        out[4 * i] = a[3 * i];
        out[4 * i + 1] = a[3 * i + 1];
        out[4 * i + 2] = a[3 * i + 2];
        out[4 * i + 3] = 255;
    }
}

// bench n=1500 out=u32[n] a=u32[n]
void premultiply(long n, uint32_t *restrict out, const uint32_t *a) {
    for (long i = 0; i < n; i++) {
        uint32_t p = a[i], alpha = p >> 24;
        uint32_t r = (p & 255) * alpha / 255, g = (p >> 8 & 255) * alpha / 255, b = (p >> 16 & 255) * alpha / 255;
        out[i] = alpha << 24 | b << 16 | g << 8 | r;
    }
}

// bench n=4000 out=u8[n] a=u8[n] b=u8[n]
void average_rows(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (long i = 0; i < n; i++) out[i] = (a[i] + b[i] + 1) / 2;
}

// bench n=2000 out=u8[n] a=u8[n] b=u8[n] c=u8[n]
void paeth(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b, const uint8_t *c) {
    for (long i = 0; i < n; i++) {
        int p = a[i] + b[i] - c[i];
        int pa = __builtin_abs(p - a[i]), pb = __builtin_abs(p - b[i]), pc = __builtin_abs(p - c[i]);
        out[i] = pa <= pb && pa <= pc ? a[i] : pb <= pc ? b[i] : c[i];
    }
}

// bench n=2000 out=i8[n] a=i32[n]
void requantize_fixed(long n, int8_t *restrict out, const int32_t *a) {
    for (long i = 0; i < n; i++) {
        int32_t x = (int32_t)(((int64_t)a[i] * 1518500250 + (1 << 30)) >> 31) >> 22;
        out[i] = x < -128 ? -128 : x > 127 ? 127 : x;
    }
}

// bench n=1000 out=f32[n] a=f32[n] b=f32[n]
void layer_norm(long n, float *restrict out, const float *a, const float *b) {
#pragma clang fp reassociate(on)
    float mean = 0, variance = 0;
    for (long i = 0; i < n; i++) mean += a[i];
    mean /= n;
    for (long i = 0; i < n; i++) variance += (a[i] - mean) * (a[i] - mean);
    float scale = 1 / __builtin_sqrtf(variance / n + 1e-5f);
    for (long i = 0; i < n; i++) out[i] = (a[i] - mean) * scale * b[i];
}

// bench n=2000 out=f32[n] a=f32[n]
void fast_exp(long n, float *restrict out, const float *a) {
    for (long i = 0; i < n; i++) {
        float x = a[i] * 8, whole = __builtin_floorf(x), f = x - whole;
        union {
            int32_t bits;
            float value;
        } power = {((int32_t)whole + 127) << 23};
        out[i] = power.value * (1 + f * (0.6951f + f * (0.2262f + f * 0.0782f)));
    }
}

// bench n=1000 out=f32[2*n] a=f32[2*n] b=f32[n] c=f32[n]
void rotary(long n, float *restrict out, const float *a, const float *b, const float *c) {
    for (long i = 0; i < n; i++) {
        out[2 * i] = a[2 * i] * b[i] - a[2 * i + 1] * c[i];
        out[2 * i + 1] = a[2 * i] * c[i] + a[2 * i + 1] * b[i];
    }
}

// bench n=96 out=i32[n] a=i8[n*n] b=u8[n]
void quantized_layer(long n, int32_t *restrict out, const int8_t *a, const uint8_t *b) {
    for (long row = 0; row < n; row++) {
        int32_t sum = 0;
        for (long k = 0; k < n; k++) sum += a[row * n + k] * (b[k] - 128);
        out[row] = sum > 0 ? sum : 0;
    }
}

// bench n=1000 out=u8[n] a=f32[8*n]
void pack_signs(long n, uint8_t *restrict out, const float *a) {
    for (long i = 0; i < n; i++) {
        unsigned bits = 0;
        for (int k = 0; k < 8; k++) bits |= (a[8 * i + k] > 0) << k;
        out[i] = bits;
    }
}

// bench n=6000 out=i64[1] a=u8[n]
void count_words(long n, int64_t *restrict out, const uint8_t *a) {
    long words = 0;
    int was_space = 1;
    for (long i = 0; i < n; i++) {
        int is_space = a[i] == ' ' || a[i] == '\n' || a[i] == '\t';
        words += was_space && !is_space;
        was_space = is_space;
    }
    *out = words;
}

// bench n=4000 out=u8[n] a=u8[n]
void rot13(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        uint8_t c = a[i];
        if (c >= 'a' && c <= 'z') c = 'a' + (c - 'a' + 13) % 26;
        else if (c >= 'A' && c <= 'Z') c = 'A' + (c - 'A' + 13) % 26;
        out[i] = c;
    }
}

// bench n=1000 out=u8[4*n] a=u8[3*n] b=u8[64]
void base64(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (long i = 0; i < n; i++) {
        uint32_t v = a[3 * i] << 16 | a[3 * i + 1] << 8 | a[3 * i + 2];
        out[4 * i] = b[v >> 18];
        out[4 * i + 1] = b[v >> 12 & 63];
        out[4 * i + 2] = b[v >> 6 & 63];
        out[4 * i + 3] = b[v & 63];
    }
}

// bench n=4000 out=u32[1] a=u8[n]
void string_hash(long n, uint32_t *restrict out, const uint8_t *a) {
    uint32_t h = 0;
    for (long i = 0; i < n; i++) h = 31 * h + a[i];
    *out = h;
}

// bench n=2000 out=u32[n] a=i32[n]
void zigzag_deltas(long n, uint32_t *restrict out, const int32_t *a) {
    uint32_t last = 0;
    for (long i = 0; i < n; i++) {
        int32_t d = a[i] - last;
        out[i] = (uint32_t)d << 1 ^ d >> 31;
        last = a[i];
    }
}

// bench n=2000 out=f64[1] a=f64[n] b=i32[n] c=u8[n]
void filtered_revenue(long n, double *restrict out, const double *a, const int32_t *b, const uint8_t *c) {
#pragma clang fp reassociate(on)
    double total = 0;
    for (long i = 0; i < n; i++)
        if (b[i] > 0 && c[i] < 200) total += a[i] * c[i];
    *out = total;
}

// bench n=2000 out=i32[1] a=i32[n]
void best_run(long n, int32_t *restrict out, const int32_t *a) {
    int best = 0, run = 0;
    for (long i = 0; i < n; i++) {
        run += a[i] >> 20;
        if (run < 0) run = 0;
        if (run > best) best = run;
    }
    *out = best;
}

// bench n=40 out=i32[501] a=u8[n] b=u8[n]
void knapsack(long n, int32_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (int w = 0; w <= 500; w++) out[w] = 0;
    for (long i = 0; i < n; i++)
        for (int w = 500; w > a[i]; w--) {
            int taken = out[w - a[i] - 1] + b[i];
            out[w] = taken > out[w] ? taken : out[w];
        }
}

// bench n=60 out=f64[n] a=f64[n*n] b=f64[n]
void forward_substitution(long n, double *restrict out, const double *a, const double *b) {
    for (long i = 0; i < n; i++) {
        double s = b[i];
        for (long j = 0; j < i; j++) s -= a[i * n + j] * out[j];
        out[i] = s / 64;
    }
}

// bench n=2000 out=u32[n] a=u16[n] b=u16[n]
void morton(long n, uint32_t *restrict out, const uint16_t *a, const uint16_t *b) {
    for (long i = 0; i < n; i++) {
        uint32_t code = 0;
        for (int side = 0; side < 2; side++) {
            uint32_t x = side ? b[i] : a[i];
            x = (x | x << 8) & 0x00ff00ff;
            x = (x | x << 4) & 0x0f0f0f0f;
            x = (x | x << 2) & 0x33333333;
            x = (x | x << 1) & 0x55555555;
            code |= x << side;
        }
        out[i] = code;
    }
}

// bench n=2000 out=i32[n] a=i32[n]
void digit_sums(long n, int32_t *restrict out, const int32_t *a) {
    for (long i = 0; i < n; i++) out[i] = a[i] % 10 + a[i] / 10 % 10 + a[i] / 100 % 10;
}

// bench n=2000 out=f32[n] a=f32[n] b=f32[257]
void table_lerp(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++) {
        float x = (a[i] + 1) * 127.5f;
        int k = (int)x;
        out[i] = b[k] + (x - k) * (b[k + 1] - b[k]);
    }
}

// bench n=2000 out=f16[n] a=f16[n] b=f16[n] exact
void relu_residual_f16(long n, _Float16 *restrict out, const _Float16 *a, const _Float16 *b) {
    for (long i = 0; i < n; i++) {
        _Float16 sum = a[i] + b[i];
        out[i] = sum > 0 ? sum : 0;
    }
}
