// Loops over streams of samples, pixels, particles and characters. They are not built in, and only long test
// runs sweep them.

#include <stddef.h>
#include <stdint.h>

// bench n=4000 out=f32[n] a=f32[n] b=f32[n]
void crossfade(long n, float *restrict out, const float *a, const float *b) {
    float step = 1.0f / n;
    for (int i = 0; i < n; i++) out[i] = a[i] * (1 - i * step) + b[i] * (i * step);
}

// bench n=2000 out=i16[n] a=i16[2*n]
void stereo_to_mono(long n, int16_t *restrict out, const int16_t *a) {
    for (long i = 0; i < n; i++) out[i] = (a[2 * i] + a[2 * i + 1]) / 2;
}

// bench n=1000 out=f32[n] a=f32[4*n+8] b=f32[8]
void decimate(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++) {
        float sum = 0;
        for (int k = 0; k < 8; k++) sum += a[4 * i + k] * b[k];
        out[i] = sum;
    }
}

// bench n=512 out=f32[32] a=f32[n+32]
void autocorrelate(long n, float *restrict out, const float *a) {
    for (int lag = 0; lag < 32; lag++) {
        float sum = 0;
        for (long i = 0; i < n; i++) sum += a[i] * a[i + lag];
        out[lag] = sum;
    }
}

// bench n=4000 out=u8[n] a=i16[n]
void compand(long n, uint8_t *restrict out, const int16_t *a) {
    for (long i = 0; i < n; i++) {
        int size = a[i] < 0 ? -a[i] : a[i];
        int code = size < 256 ? size >> 3 : size < 4096 ? 32 + (size >> 7) : 64 + (size >> 10);
        out[i] = code | (a[i] < 0 ? 0x80 : 0);
    }
}

// bench n=64 out=u8[n*n] a=u8[(n+2)*(n+2)]
void erode(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long y = 0; y < n; y++)
        for (long x = 0; x < n; x++) {
            uint8_t least = 255;
            for (int dy = 0; dy < 3; dy++)
                for (int dx = 0; dx < 3; dx++) {
                    uint8_t pixel = a[(y + dy) * (n + 2) + x + dx];
                    if (pixel < least) least = pixel;
                }
            out[y * n + x] = least;
        }
}

// bench n=4000 out=u8[n] a=u8[n] b=u8[n]
void screen_blend(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (long i = 0; i < n; i++) out[i] = 255 - (255 - a[i]) * (255 - b[i]) / 255;
}

// bench n=1000 out=u8[3*n] a=u8[3*n]
void sepia(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        int r = a[3 * i], g = a[3 * i + 1], b = a[3 * i + 2];
        int red = (100 * r + 196 * g + 48 * b) >> 8, green = (89 * r + 175 * g + 43 * b) >> 8;
        out[3 * i] = red > 255 ? 255 : red;
        out[3 * i + 1] = green > 255 ? 255 : green;
        out[3 * i + 2] = (69 * r + 136 * g + 33 * b) >> 8;
    }
}

// bench n=2000 out=u32[n] a=u32[n] b=u32[n]
void chroma_key(long n, uint32_t *restrict out, const uint32_t *a, const uint32_t *b) {
    for (long i = 0; i < n; i++) {
        unsigned red = a[i] & 255, green = a[i] >> 8 & 255, blue = a[i] >> 16 & 255;
        out[i] = green > red + 20 && green > blue + 20 ? b[i] : a[i];
    }
}

// bench n=64 out=u8[n*n] a=u8[n*n]
void mirror_rows(long n, uint8_t *restrict out, const uint8_t *a) {
    for (int y = 0; y < n; y++)
        for (int x = 0; x < n; x++) out[y * n + x] = a[y * n + n - 1 - x];
}

// bench n=48 out=f64[n*n] a=f64[n*n] b=f64[n*n]
void wave_step(long n, double *restrict out, const double *a, const double *b) {
    for (long y = 1; y < n - 1; y++)
        for (long x = 1; x < n - 1; x++) {
            long i = y * n + x;
            out[i] = 2 * a[i] - b[i] + 0.25 * (a[i - 1] + a[i + 1] + a[i - n] + a[i + n] - 4 * a[i]);
        }
}

// bench n=1000 out=f32[n] a=f32[n] b=f32[n]
void wrap_around(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < n; i++) {
        float x = a[i] + b[i];
        if (x > 0.5f) x -= 1;
        else if (x < -0.5f) x += 1;
        out[i] = x;
    }
}

// bench n=500 out=i32[1] a=f32[4*n]
void spheres_hit(long n, int32_t *restrict out, const float *a) {
    int hits = 0;
    for (long i = 0; i < n; i++) {
        const float *s = a + 4 * i;
        float along = 0.6f * s[0] + 0.8f * s[2];
        hits += along > 0 && s[0] * s[0] + s[1] * s[1] + s[2] * s[2] - along * along < s[3] * s[3];
    }
    *out = hits;
}

// bench n=1000 out=f64[n] a=f64[n] b=f64[6]
void horner(long n, double *restrict out, const double *a, const double *b) {
    for (long i = 0; i < n; i++) {
        double value = b[5];
        for (int k = 4; k >= 0; k--) value = value * a[i] + b[k];
        out[i] = value;
    }
}

// bench n=2000 out=i8[n] a=i8[n] b=i8[n]
void quantized_add(long n, int8_t *restrict out, const int8_t *a, const int8_t *b) {
    for (long i = 0; i < n; i++) {
        int sum = (((a[i] + 3) * 181 + (b[i] - 7) * 97 + 128) >> 8) + 5;
        out[i] = sum < -128 ? -128 : sum > 127 ? 127 : sum;
    }
}

// bench n=49 out=i8[64] a=i8[64*n]
void average_pool(long n, int8_t *restrict out, const int8_t *a) {
    for (int channel = 0; channel < 64; channel++) {
        int sum = 0;
        for (long i = 0; i < n; i++) sum += a[64 * i + channel];
        out[channel] = sum * 1337 >> 16;
    }
}

// bench n=100 out=u32[n] a=u8[64*n] b=u8[64]
void byte_distances(long n, uint32_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (long row = 0; row < n; row++) {
        uint32_t sum = 0;
        for (int k = 0; k < 64; k++) {
            int difference = a[64 * row + k] - b[k];
            sum += difference * difference;
        }
        out[row] = sum;
    }
}

// bench n=2000 out=f32[n] a=f32[n]
void hard_swish(long n, float *restrict out, const float *a) {
    for (long i = 0; i < n; i++) {
        float gate = a[i] + 3;
        gate = gate < 0 ? 0 : gate > 6 ? 6 : gate;
        out[i] = a[i] * gate / 6;
    }
}

// bench n=4000 out=i64[3] a=u8[n]
void count_classes(long n, int64_t *restrict out, const uint8_t *a) {
    long digits = 0, letters = 0, spaces = 0;
    for (long i = 0; i < n; i++) {
        if (a[i] >= '0' && a[i] <= '9') digits++;
        else if ((a[i] | 32) >= 'a' && (a[i] | 32) <= 'z') letters++;
        else if (a[i] == ' ' || a[i] == '\t' || a[i] == '\n') spaces++;
    }
    out[0] = digits, out[1] = letters, out[2] = spaces;
}

// bench n=2000 out=u8[n] a=u8[2*n]
void from_hex(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        uint8_t high = a[2 * i], low = a[2 * i + 1];
        out[i] = (high <= '9' ? high - '0' : (high | 32) - 'a' + 10) << 4 | (low <= '9' ? low - '0' : (low | 32) - 'a' + 10);
    }
}

// bench n=4000 out=u8[n] a=u8[n] b=u8[4]
void unmask(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (size_t i = 0; i < (size_t)n; i++) out[i] = a[i] ^ b[i % 4];
}

// bench n=500 out=u32[n] a=u8[8*n]
void parse_digits(long n, uint32_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        uint32_t number = 0;
        for (int k = 0; k < 8; k++) number = 10 * number + (a[8 * i + k] - '0');
        out[i] = number;
    }
}

// bench n=3000 out=u8[2*n] a=u8[n]
void escape_quotes(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        if (a[i] == '"' || a[i] == '\\') *out++ = '\\';
        *out++ = a[i];
    }
}

// bench n=3000 out=i32[1] a=i32[n]
void count_descents(long n, int32_t *restrict out, const int32_t *a) {
    int count = 0;
    for (long i = 1; i < n; i++)
        if (a[i] < a[i - 1]) count++;
    *out = count;
}
