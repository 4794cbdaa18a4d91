// Loops from many fields: checksums, codecs, quantized inference, graphs. They are not built in, and only
// long test runs sweep them.

#include <stddef.h>
#include <stdint.h>

// bench n=3000 out=i32[1] a=u8[n]
void adler(long n, uint32_t *restrict out, const uint8_t *a) {
    uint32_t s1 = 1, s2 = 0;
    for (long i = 0; i < n; i++) {
        s1 += a[i];
        s2 += s1;
    }
    *out = s2 % 65521 << 16 | s1 % 65521;
}

// bench n=4000 out=u64[1] a=u8[n]
void fnv(long n, uint64_t *restrict out, const uint8_t *a) {
    uint64_t h = 1469598103934665603u;
    for (long i = 0; i < n; i++) h = (h ^ a[i]) * 1099511628211u;
    *out = h;
}

// bench n=2000 out=u32[n] a=u32[n]
void byte_swap(long n, uint32_t *restrict out, const uint32_t *a) {
    for (long i = 0; i < n; i++)
        out[i] = a[i] >> 24 | (a[i] >> 8 & 0xff00) | (a[i] << 8 & 0xff0000) | a[i] << 24;
}

// bench n=2000 out=u32[n] a=u8[4*n]
void read_big_endian(long n, uint32_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++)
        out[i] = (uint32_t)a[4 * i] << 24 | a[4 * i + 1] << 16 | a[4 * i + 2] << 8 | a[4 * i + 3];
}

// bench n=2000 out=i32[1] a=u64[n] b=u64[n]
void hamming(long n, int32_t *restrict out, const uint64_t *a, const uint64_t *b) {
    int s = 0;
    for (long i = 0; i < n; i++) s += __builtin_popcountll(a[i] ^ b[i]);
    *out = s;
}

// bench n=64 out=f32[n*n] a=f32[n*n] exact
void transpose(long n, float *restrict out, const float *a) {
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) out[j * n + i] = a[i * n + j];
}

// bench n=2000 out=f32[n] a=f32[n]
void softmax_tail(long n, float *restrict out, const float *a) {
#pragma clang fp reassociate(on)
    float most = a[0], sum = 0;
    for (long i = 1; i < n; i++) most = __builtin_fmaxf(most, a[i]);
    for (long i = 0; i < n; i++) {
        float x = 1 + (a[i] - most) / 16;
        x *= x;
        x *= x;
        x *= x;
        x *= x;
        out[i] = x;
        sum += x;
    }
    for (long i = 0; i < n; i++) out[i] /= sum;
}

// bench n=2000 out=f32[n] a=f32[n] exact
void clamp_floats(long n, float *restrict out, const float *a) {
    for (long i = 0; i < n; i++) out[i] = __builtin_fminf(__builtin_fmaxf(a[i], -0.5f), 0.5f);
}

// bench n=2000 out=f32[2*n] a=u8[n] b=f32[n] exact
void dequantize_nibbles(long n, float *restrict out, const uint8_t *a, const float *b) {
    for (long i = 0; i < n; i++) {
        out[2 * i] = ((a[i] & 15) - 8) * b[i / 16];
        out[2 * i + 1] = ((a[i] >> 4) - 8) * b[i / 16];
    }
}

// bench n=64 out=f32[1] a=i8[32*n] b=i8[32*n] c=f32[n]
void block_dot(long n, float *restrict out, const int8_t *a, const int8_t *b, const float *c) {
    float total = 0;
    for (long i = 0; i < n; i++) {
        int s = 0;
        for (int j = 0; j < 32; j++) s += a[32 * i + j] * b[32 * i + j];
        total += s * c[i];
    }
    *out = total;
}

// bench n=1500 out=u8[3*n] a=u8[n] b=u8[n] c=u8[n]
void yuv_to_rgb(long n, uint8_t *restrict out, const uint8_t *a, const uint8_t *b, const uint8_t *c) {
    for (long i = 0; i < n; i++) {
        int y = 298 * (a[i] - 16), u = b[i] - 128, v = c[i] - 128;
        int r = (y + 409 * v + 128) >> 8, g = (y - 100 * u - 208 * v + 128) >> 8,
            bl = (y + 516 * u + 128) >> 8;
        out[3 * i] = r < 0 ? 0 : r > 255 ? 255 : r;
        out[3 * i + 1] = g < 0 ? 0 : g > 255 ? 255 : g;
        out[3 * i + 2] = bl < 0 ? 0 : bl > 255 ? 255 : bl;
    }
}

// bench n=2000 out=u16[n] a=u8[4*n]
void to_rgb565(long n, uint16_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++)
        out[i] = (a[4 * i] >> 3) << 11 | (a[4 * i + 1] >> 2) << 5 | a[4 * i + 2] >> 3;
}

// bench n=4000 out=u8[n] a=u8[n+2]
void median3(long n, uint8_t *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        uint8_t x = a[i], y = a[i + 1], z = a[i + 2], lo = x < y ? x : y, hi = x < y ? y : x;
        uint8_t m = hi < z ? hi : z;
        out[i] = lo > m ? lo : m;
    }
}

// bench n=3000 out=u8[2*n] a=u8[n]
void to_hex(long n, char *restrict out, const uint8_t *a) {
    for (long i = 0; i < n; i++) {
        int h = a[i] >> 4, l = a[i] & 15;
        out[2 * i] = h < 10 ? '0' + h : 'a' + h - 10;
        out[2 * i + 1] = l < 10 ? '0' + l : 'a' + l - 10;
    }
}

// bench n=8000 out=i64[1] a=u8[n]
void utf8_length(long n, int64_t *restrict out, const uint8_t *a) {
    size_t count = 0;
    for (long i = 0; i < n; i++) count += (a[i] & 0xc0) != 0x80;
    *out = count;
}

// bench n=4000 out=i64[1] a=i32[n]
void find_first(long n, int64_t *restrict out, const int32_t *a) {
    long i = 0;
    while (i < n && a[i] != 12345) i++;
    *out = i;
}

// bench n=200 out=i32[n+1] a=u8[n] b=u8[n]
void edit_distance(long n, int32_t *restrict out, const uint8_t *a, const uint8_t *b) {
    for (int j = 0; j <= n; j++) out[j] = j;
    for (int i = 1; i <= n; i++) {
        int diagonal = out[0];
        out[0] = i;
        for (int j = 1; j <= n; j++) {
            int up = out[j], best = diagonal + (a[i - 1] != b[j - 1]);
            if (up + 1 < best) best = up + 1;
            if (out[j - 1] + 1 < best) best = out[j - 1] + 1;
            out[j] = best;
            diagonal = up;
        }
    }
}

// bench n=40 out=i32[n*n] a=u16[n*n]
void floyd(long n, int32_t *restrict out, const uint16_t *a) {
    for (long i = 0; i < n * n; i++) out[i] = a[i];
    for (long k = 0; k < n; k++)
        for (long i = 0; i < n; i++)
            for (long j = 0; j < n; j++) {
                int d = out[i * n + k] + out[k * n + j];
                out[i * n + j] = d < out[i * n + j] ? d : out[i * n + j];
            }
}

// bench n=500 out=f32[n] a=f32[8*n] b=u8[8*n] c=f32[256]
void sparse_rows(long n, float *restrict out, const float *a, const uint8_t *b, const float *c) {
    for (long i = 0; i < n; i++) {
        float s = 0;
        for (long k = 8 * i; k < 8 * i + 8; k++) s += a[k] * c[b[k]];
        out[i] = s;
    }
}

// bench n=1000 out=f32[3*n] a=f32[3*n] b=f32[3*n]
void cross(long n, float *restrict out, const float *a, const float *b) {
    for (long i = 0; i < 3 * n; i += 3) {
        out[i] = a[i + 1] * b[i + 2] - a[i + 2] * b[i + 1];
        out[i + 1] = a[i + 2] * b[i] - a[i] * b[i + 2];
        out[i + 2] = a[i] * b[i + 1] - a[i + 1] * b[i];
    }
}

// bench n=2000 out=f32[n] a=f32[n]
void ramp(long n, float *restrict out, const float *a) {
#pragma clang fp reassociate(on)
    float gain = 0;
    for (long i = 0; i < n; i++, gain += 0.125f) out[i] = a[i] * gain;
}

// bench n=2000 out=i16[n] a=f32[n]
void to_pcm(long n, int16_t *restrict out, const float *a) {
    for (long i = 0; i < n; i++) {
        float x = a[i] * 40000;
        out[i] = x > 32767 ? 32767 : x < -32768 ? -32768 : (int16_t)x;
    }
}

// bench n=2000 out=u32[n] a=u32[n]
void murmur_mix(long n, uint32_t *restrict out, const uint32_t *a) {
    for (long i = 0; i < n; i++) {
        uint32_t h = a[i];
        h ^= h >> 16;
        h *= 0x85ebca6b;
        h = h << 13 | h >> 19;
        h *= 0xc2b2ae35;
        out[i] = h ^ h >> 16;
    }
}

// bench n=300 out=f32[n] a=f32[16*n] b=f32[16]
void distances(long n, float *restrict out, const float *a, const float *b) {
#pragma clang fp reassociate(on)
    for (long i = 0; i < n; i++) {
        float s = 0;
        for (int k = 0; k < 16; k++) {
            float d = a[16 * i + k] - b[k];
            s += d * d;
        }
        out[i] = s;
    }
}

// bench n=3000 out=i32[n] a=i32[n]
void keep_even(long n, int32_t *restrict out, const int32_t *a) {
    long m = 0;
    for (long i = 0; i < n; i++) {
        out[m] = a[i];
        m += !(a[i] & 1);
    }
}

// bench n=64 out=f32[n*n] a=f32[4*n*n] exact
void max_pool(long n, float *restrict out, const float *a) {
    for (long y = 0; y < n; y++)
        for (long x = 0; x < n; x++) {
            const float *p = a + 4 * y * n + 2 * x;
            out[y * n + x] =
                __builtin_fmaxf(__builtin_fmaxf(p[0], p[1]), __builtin_fmaxf(p[2 * n], p[2 * n + 1]));
        }
}

// bench n=4000 out=i64[1] a=u8[n] b=u8[n]
void squared_error(long n, uint64_t *restrict out, const uint8_t *a, const uint8_t *b) {
    uint64_t s = 0;
    for (long i = 0; i < n; i++) {
        int d = a[i] - b[i];
        s += d * d;
    }
    *out = s;
}

// bench n=4000 out=i32[n] a=i32[n]
void clear_and_copy(long n, int32_t *restrict out, const int32_t *a) {
    for (long i = 0; i < n / 2; i++) out[i] = 0;
    for (long i = n / 2; i < n; i++) out[i] = a[i];
}
