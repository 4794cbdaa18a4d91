// Branches, calls and memory traffic: what most of a language's output looks like.

#include <stdint.h>

// bench n=1024 out=u32[1] a=u8[n]
void crc32(long n, uint32_t *restrict out, const uint8_t *a) {
    uint32_t crc = ~0u;
    for (long i = 0; i < n; i++) {
        crc ^= a[i];
        for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (0xEDB88320u & -(crc & 1));
    }
    *out = ~crc;
}

static void sift_down(int32_t *heap, long root, long end) {
    for (long child; (child = 2 * root + 1) < end; root = child) {
        if (child + 1 < end && heap[child] < heap[child + 1]) child++;
        if (heap[root] >= heap[child]) return;
        int32_t top = heap[root];
        heap[root] = heap[child];
        heap[child] = top;
    }
}

// bench n=20000 out=i32[n] a=i32[n]
void heap_sort(long n, int32_t *restrict out, const int32_t *a) {
    for (long i = 0; i < n; i++) out[i] = a[i];
    for (long i = n / 2; i-- > 0;) sift_down(out, i, n);
    for (long end = n - 1; end > 0; end--) {
        int32_t top = out[0];
        out[0] = out[end];
        out[end] = top;
        sift_down(out, 0, end);
    }
}

// bench n=60000 out=u64[1] a=u8[n]
void interpret(long n, uint64_t *restrict out, const uint8_t *a) {
    uint64_t stack[8] = {1, 2, 3, 4, 5, 6, 7, 8}, acc = 1;
    unsigned top = 0;
    for (long pc = 0; pc < n; pc++) switch (a[pc] % 9) {
        case 0: stack[top++ & 7] = acc; break;
        case 1: acc += stack[--top & 7]; break;
        case 2: acc *= stack[top & 7] | 1; break;
        case 3: acc ^= acc >> 17; break;
        case 4: acc = acc << 5 | acc >> 59; break;
        case 5: acc += acc / 10; break;
        case 6: pc += acc & 1; break;
        case 7: acc -= a[pc]; break;
        default: acc = ~acc;
    }
    *out = acc;
}

static long queens(int size, unsigned columns, unsigned left, unsigned right) {
    unsigned all = (1u << size) - 1;
    if (columns == all) return 1;
    long count = 0;
    for (unsigned open = all & ~(columns | left | right); open; open &= open - 1) {
        unsigned bit = open & -open;
        count += queens(size, columns | bit, (left | bit) << 1, (right | bit) >> 1);
    }
    return count;
}

// test up to n=7
// bench n=10 out=i64[1]
void count_queens(long n, int64_t *restrict out) { *out = queens(n, 0, 0, 0); }

// The table is far larger than the caches, and each lookup is followed by a long dependent chain.
// bench n=400000 out=u64[1] a=u32[n] b=u64[1<<24]
void gather_and_mix(long n, uint64_t *restrict out, const uint32_t *a, const uint64_t *b) {
    uint64_t sum = 0;
    for (long i = 0; i < n; i++) {
        uint64_t x = b[a[i] & 0xFFFFFF];
        for (int round = 0; round < 6; round++) x = (x ^ x >> 29) * 0x9E3779B97F4A7C15u;
        sum += x;
    }
    *out = sum;
}
