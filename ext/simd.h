/* SIMD support that Cython cannot express: function multiversioning for each instruction set, and
 * loops that must have a fixed shape for the compiler to vectorise them. */
#ifndef FSDIALOG_SIMD_H
#define FSDIALOG_SIMD_H

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) && __GNUC__ >= 12
#define FSD_CLONES \
    __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default"), flatten))
#define FSD_HAS_AVX512 __builtin_cpu_supports("x86-64-v4")
#else
#define FSD_CLONES
#define FSD_HAS_AVX512 0
#endif

#if defined(__GNUC__)
#define FSD_PREFETCH(address) __builtin_prefetch(address)
#else
#define FSD_PREFETCH(address) ((void)0)
#endif

/* Arithmetic on subnormal numbers is a hundred times slower on some x86 processors. */
#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>
static inline unsigned fsd_flush_subnormals(void) {
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040);
    return mode;
}
static inline void fsd_restore_subnormals(unsigned mode) { _mm_setcsr(mode); }
#else
static inline unsigned fsd_flush_subnormals(void) { return 0; }
static inline void fsd_restore_subnormals(unsigned mode) { (void)mode; }
#endif

/* exp(x) for x clamped to [-40, 40], within 4e-6, without branches: 2^n times a Taylor series. */
static inline float fsd_exp(float x) {
    x = x > -40.0f ? x : -40.0f;
    x = x < 40.0f ? x : 40.0f;
    int32_t n = (int32_t)(x * 1.44269504f + 127.5f); /* The biased exponent, rounded. */
    float r = x - (float)(n - 127) * 0.693147181f, power;
    n <<= 23;
    memcpy(&power, &n, sizeof power);
    return power * (1 + r * (1 + r * (0.5f + r * (1.0f / 6 + r * (1.0f / 24 + r * (1.0f / 120))))));
}

static inline float fsd_dot(const float *a, const float *b, ptrdiff_t n) {
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (ptrdiff_t i = 0; i < n; i++) total += a[i] * b[i];
    return total;
}

static inline float fsd_sum(const float *a, ptrdiff_t n) {
    float total = 0;
#pragma omp simd reduction(+ : total)
    for (ptrdiff_t i = 0; i < n; i++) total += a[i];
    return total;
}

static inline float fsd_max(const float *a, ptrdiff_t n) {
    float best = a[0];
#pragma omp simd reduction(max : best)
    for (ptrdiff_t i = 0; i < n; i++) best = a[i] > best ? a[i] : best;
    return best;
}

/* y += scale * x; n is a multiple of 16. */
static inline void fsd_add_scaled(float *__restrict y, const float *__restrict x, float scale,
                                  ptrdiff_t n) {
    for (ptrdiff_t block = 0; block < n; block += 16)
#pragma omp simd
        for (int i = 0; i < 16; i++) y[block + i] += scale * x[block + i];
}

#define FSD_TILES(ROWS, BLOCKS)                                                        \
    for (; i + ROWS <= m; i += ROWS) {                                                 \
        float sums[ROWS][BLOCKS][16];                                                  \
        _Pragma("GCC unroll 8") for (int r = 0; r < ROWS; r++)                         \
            _Pragma("GCC unroll 2") for (int s = 0; s < BLOCKS; s++)                   \
                _Pragma("omp simd") for (int e = 0; e < 16; e++) sums[r][s][e] = 0;    \
        for (ptrdiff_t p = 0; p < k; p++)                                              \
            _Pragma("GCC unroll 8") for (int r = 0; r < ROWS; r++)                     \
                _Pragma("GCC unroll 2") for (int s = 0; s < BLOCKS; s++)               \
                    fsd_add_scaled(sums[r][s], b + p * n + j + 16 * s,                 \
                                   a[(i + r) * a_row + p * a_column], 16);             \
        _Pragma("GCC unroll 8") for (int r = 0; r < ROWS; r++)                         \
            _Pragma("GCC unroll 2") for (int s = 0; s < BLOCKS; s++)                   \
                fsd_add_scaled(c + (i + r) * c_row + j + 16 * s, sums[r][s], 1, 16);   \
    }

/* c[m, n] += a[m, k] b[k, n]. n is a multiple of 16, and b is contiguous. Rows of c may overlap
 * if c_row is 32 or more. Every element is summed in the same order, whatever its position. */
FSD_CLONES static inline void fsd_multiply_add(ptrdiff_t m, ptrdiff_t n, ptrdiff_t k,
                                               const float *a, ptrdiff_t a_row, ptrdiff_t a_column,
                                               const float *b, float *c, ptrdiff_t c_row) {
    ptrdiff_t i, j = 0;
    if (FSD_HAS_AVX512)
        for (; j + 32 <= n; j += 32) {
            i = 0;
            FSD_TILES(8, 2)
            FSD_TILES(1, 2)
        }
    for (; j < n; j += 16) {
        i = 0;
        FSD_TILES(6, 1)
        FSD_TILES(4, 1)
        FSD_TILES(2, 1)
        FSD_TILES(1, 1)
    }
}

#endif
