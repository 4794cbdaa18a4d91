// The helpers of a generated file. Each `//@` line starts a piece, which a file gets if it uses the names there.

//@ HEMI_SYMBOL
/* Gives a declaration a symbol that C reserves, or cannot spell. */
#if defined __GNUC__
#define HEMI_TEXT(words) #words
#define HEMI_PREFIX(prefix) HEMI_TEXT(prefix)
#define HEMI_SYMBOL(name) __asm__(HEMI_PREFIX(__USER_LABEL_PREFIX__) name)
#else
#define HEMI_SYMBOL(name)
#endif

//@ HEMI_ODD_SYMBOL
/* The assembler needs such a name in quotes, which clang adds itself. */
#if defined __clang__
#define HEMI_ODD_SYMBOL(name) HEMI_SYMBOL(name)
#elif defined __GNUC__
#define HEMI_ODD_SYMBOL(name) __asm__("\"" name "\"")
#else
#error "a symbol's name is no identifier, which needs GNU C"
#endif

//@ HEMI_TAIL
#if defined __has_attribute
#if __has_attribute(musttail)
#define HEMI_TAIL __attribute__((musttail))
#endif
#endif
#ifndef HEMI_TAIL
#error "a tail call needs a compiler with the musttail attribute"
#endif

//@ memcpy
void *memcpy(void *restrict, const void *restrict, size_t);

//@ HEMI_LOAD
#define HEMI_LOAD(type, address) (*(type *)memcpy(&(type){0}, address, sizeof(type)))

//@ HEMI_STORE
#define HEMI_STORE(type, address, value) memcpy(address, &(type){value}, sizeof(type))

//@ HEMI_BITCAST
#define HEMI_BITCAST(to, from, value) ((union { from before; to after; }){value}.after)

//@ HEMI_ATOMIC
#include <stdatomic.h>
#define HEMI_ATOMIC(type, address) ((_Atomic(type) *)(address))

//@ HEMI_FENCE
#include <stdatomic.h>
#define HEMI_FENCE(order) atomic_thread_fence(order)

//@ HEMI_VA_START
#include <stdarg.h>
#define HEMI_VA_START(address, last)               \
  do {                                             \
    va_list hemi_list;                             \
    va_start(hemi_list, last);                     \
    memcpy(address, &hemi_list, sizeof hemi_list); \
    va_end(hemi_list);                             \
  } while (0)

//@ hemi_offset
/* Unlike C's own, this sum may leave its object. */
static inline void *hemi_offset(void *address, uint64_t bytes) {
  return (void *)((uintptr_t)address + (uintptr_t)bytes);
}

//@ hemi_move
void *memmove(void *, const void *, size_t);
static inline void hemi_move(void *to, const void *from, uint64_t bytes) {
  if (bytes != 0) memmove(to, from, (size_t)bytes);
}

//@ hemi_fill
void *memset(void *, int, size_t);
static inline void hemi_fill(void *to, uint8_t byte, uint64_t bytes) {
  if (bytes != 0) memset(to, byte, (size_t)bytes);
}

//@ hemi_move_volatile
static inline void *hemi_move_volatile(void *to, const void *from, size_t bytes) {
  for (size_t i = 0; i < bytes; i++) ((volatile uint8_t *)to)[i] = ((const volatile uint8_t *)from)[i];
  return to;
}

//@ abort
_Noreturn void abort(void);

//@ hemi_allocate hemi_release
/* C11 has no stack that grows within a call, so its pieces are a list on the heap. */
void *malloc(size_t);
void free(void *);
static inline void *hemi_allocate(void *volatile *stack, uint64_t bytes, size_t align) {
  void **piece = bytes < SIZE_MAX / 2 ? malloc(sizeof(void *) + align + (size_t)bytes) : NULL;
  if (piece == NULL) abort();
  *piece = *stack;
  *stack = piece;
  return (char *)(piece + 1) + (0 - (uintptr_t)(piece + 1)) % align;
}
static inline void hemi_release(void *volatile *stack, void *mark) {
  while (*stack != mark) {
    void **piece = *stack;
    *stack = *piece;
    free(piece);
  }
}

//@ hemi_unfused_f32 hemi_unfused_f64
/* Keeps a product from fusing with a sum, whatever the flags say. That also keeps the compiler from
   vectorizing it, so define HEMI_CONTRACT_OFF where you compile with -ffp-contract=off. */
#if defined HEMI_CONTRACT_OFF || defined __wasm__ || (defined __x86_64__ && !defined __FMA__ && !defined __FMA4__ && !defined __AVX512F__)
#define HEMI_HIDE(type, x)
#elif defined __GNUC__ && defined __x86_64__
#define HEMI_HIDE(type, x) __asm__("" : "+x"(x))
#elif defined __GNUC__ && defined __aarch64__
#define HEMI_HIDE(type, x) __asm__("" : "+w"(x))
#else
#define HEMI_HIDE(type, x) volatile type hidden = x; x = hidden
#endif
static inline float hemi_unfused_f32(float x) { HEMI_HIDE(float, x); return x; }
static inline double hemi_unfused_f64(double x) { HEMI_HIDE(double, x); return x; }

//@ hemi_half
/* An f16 or bf16 is held as its bits, and passed as this type. */
#if defined __FLT16_MANT_DIG__ && !defined HEMI_NO_FLOAT16
#define HEMI_HAS_FLOAT16
__extension__ typedef _Float16 hemi_half;
#else
typedef uint16_t hemi_half;
#endif

//@ hemi_half_bits hemi_half_of
/* If it saw both, clang would turn an operation on the bits into one on the float, which quiets a NaN. */
static inline uint16_t hemi_opaque(uint16_t bits) {
#if defined __GNUC__
  __asm__("" : "+r"(bits));
#endif
  return bits;
}
static inline uint16_t hemi_half_bits(hemi_half x) { return hemi_opaque(HEMI_BITCAST(uint16_t, hemi_half, x)); }
static inline hemi_half hemi_half_of(uint16_t bits) { return HEMI_BITCAST(hemi_half, uint16_t, hemi_opaque(bits)); }

//@ hemi_f16_to_f32
static inline float hemi_f16_to_f32(uint16_t bits) {
#ifdef HEMI_HAS_FLOAT16
  return (float)HEMI_BITCAST(hemi_half, uint16_t, bits);
#else
  uint32_t sign = (uint32_t)(bits & 0x8000u) << 16, code = bits & 0x7fffu;
  uint32_t wide = code < 0x400u    ? HEMI_BITCAST(uint32_t, float, (float)code * 0x1p-24f)
                  : code <= 0x7c00u ? (code << 13) + (code == 0x7c00u ? 0x70000000u : 0x38000000u)
                                    : code << 13 | 0x7fc00000u;
  return HEMI_BITCAST(float, uint32_t, sign | wide);
#endif
}

//@ hemi_f32_to_f16
static inline uint16_t hemi_f32_to_f16(float x) {
#ifdef HEMI_HAS_FLOAT16
  return HEMI_BITCAST(uint16_t, hemi_half, (hemi_half)x);
#else
  uint32_t bits = HEMI_BITCAST(uint32_t, float, x), code = bits & 0x7fffffffu;
  /* Adding 0.5 leaves a subnormal's rounded digits in the last places. */
  uint32_t half = code > 0x7f800000u    ? 0x7e00u
                  : code >= 0x477ff000u ? 0x7c00u
                  : code >= 0x38800000u ? (code - 0x38000000u + 0xfffu + (code >> 13 & 1u)) >> 13
                  : HEMI_BITCAST(uint32_t, float, HEMI_BITCAST(float, uint32_t, code) + 0.5f) & 0x7ffu;
  return (uint16_t)((bits >> 16 & 0x8000u) | half);
#endif
}

//@ hemi_ftos_i32 hemi_ftou_i32 hemi_ftos_i64 hemi_ftou_i64
/* Out of range the IR's result is open, and C's is undefined. */
static inline uint32_t hemi_ftos_i32(double x) { return x > -0x1p31 - 1 && x < 0x1p31 ? (uint32_t)(int32_t)x : 0; }
static inline uint32_t hemi_ftou_i32(double x) { return x > -1 && x < 0x1p32 ? (uint32_t)x : 0; }
static inline uint64_t hemi_ftos_i64(double x) { return x >= -0x1p63 && x < 0x1p63 ? (uint64_t)(int64_t)x : 0; }
static inline uint64_t hemi_ftou_i64(double x) { return x > -1 && x < 0x1p64 ? (uint64_t)x : 0; }

//@ hemi_differ
static inline _Bool hemi_differ(double a, double b) { return a < b || a > b; }

//@ hemi_unordered
static inline _Bool hemi_unordered(double a, double b) { return a != a || b != b; }

//@ hemi_rotl_i32 hemi_rotr_i32 hemi_rotl_i64 hemi_rotr_i64
static inline uint32_t hemi_rotl_i32(uint32_t x, uint32_t n) { return x << (n & 31) | x >> ((0 - n) & 31); }
static inline uint32_t hemi_rotr_i32(uint32_t x, uint32_t n) { return x >> (n & 31) | x << ((0 - n) & 31); }
static inline uint64_t hemi_rotl_i64(uint64_t x, uint64_t n) { return x << (n & 63) | x >> ((0 - n) & 63); }
static inline uint64_t hemi_rotr_i64(uint64_t x, uint64_t n) { return x >> (n & 63) | x << ((0 - n) & 63); }

//@ hemi_popcount_i32 hemi_popcount_i64 hemi_clz_i32 hemi_clz_i64 hemi_ctz_i32 hemi_ctz_i64
#if defined __GNUC__
static inline uint64_t hemi_popcount_i64(uint64_t x) { return (uint64_t)__builtin_popcountll(x); }
static inline uint64_t hemi_clz_i64(uint64_t x) { return x ? (uint64_t)__builtin_clzll(x) : 64; }
static inline uint64_t hemi_ctz_i64(uint64_t x) { return x ? (uint64_t)__builtin_ctzll(x) : 64; }
#else
static inline uint64_t hemi_popcount_i64(uint64_t x) {
  uint64_t count = 0;
  for (; x != 0; x &= x - 1) count++;
  return count;
}
static inline uint64_t hemi_clz_i64(uint64_t x) {
  uint64_t count = 64;
  for (; x != 0; x >>= 1) count--;
  return count;
}
static inline uint64_t hemi_ctz_i64(uint64_t x) { return hemi_popcount_i64(~x & (x - 1)); }
#endif
static inline uint32_t hemi_popcount_i32(uint32_t x) { return (uint32_t)hemi_popcount_i64(x); }
static inline uint32_t hemi_clz_i32(uint32_t x) { return (uint32_t)hemi_clz_i64(x) - 32; }
static inline uint32_t hemi_ctz_i32(uint32_t x) { return (uint32_t)hemi_ctz_i64(x | UINT64_C(1) << 32); }

//@ sqrt sqrtf fabs fabsf copysign copysignf fma fmaf
double sqrt(double), fabs(double), copysign(double, double), fma(double, double, double);
float sqrtf(float), fabsf(float), copysignf(float, float), fmaf(float, float, float);

//@ floor floorf ceil ceilf trunc truncf round roundf
double floor(double), ceil(double), trunc(double), round(double);
float floorf(float), ceilf(float), truncf(float), roundf(float);
