// The naive product at several sizes. With WITH_BLAS, it calls OpenBLAS instead.

enum { ROW_MAJOR = 101, NO_TRANSPOSE = 111 };
void cblas_sgemm(int, int, int, int, int, int, float, const float *, int, const float *, int, float, float *, int);

static void product(long n, float *restrict out, const float *a, const float *b) {
#if WITH_BLAS
    cblas_sgemm(ROW_MAJOR, NO_TRANSPOSE, NO_TRANSPOSE, n, n, n, 1, a, n, b, n, 0, out, n);
#else
    for (long i = 0; i < n; i++)
        for (long j = 0; j < n; j++) {
            float sum = 0;
            for (long k = 0; k < n; k++) sum += a[i * n + k] * b[k * n + j];
            out[i * n + j] = sum;
        }
#endif
}

// test up to n=19
// bench n=24 out=f32[n*n] a=f32[n*n] b=f32[n*n]
void gemm_24(long n, float *restrict out, const float *a, const float *b) { product(n, out, a, b); }

// test up to n=3
// bench n=100 out=f32[n*n] a=f32[n*n] b=f32[n*n]
void gemm_100(long n, float *restrict out, const float *a, const float *b) { product(n, out, a, b); }

// test up to n=3
// bench n=256 out=f32[n*n] a=f32[n*n] b=f32[n*n]
void gemm_256(long n, float *restrict out, const float *a, const float *b) { product(n, out, a, b); }
