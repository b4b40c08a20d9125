/* The kernels for x86-64 CPUs with AVX2 and FMA. */
#include "plans.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNELS avx2_kernels
#define NAME "avx2"
#define LANES 8
#define REGISTERS 16

typedef __m256 Vector;

#define broadcast _mm256_set1_ps
#define multiply_add _mm256_fmadd_ps
#define square_root _mm256_sqrt_ps
#define at_least(x, least) _mm256_max_ps(least, x)
#define at_most(x, most) _mm256_min_ps(most, x)
#define interleave_low _mm256_unpacklo_ps
#define interleave_high _mm256_unpackhi_ps

static inline Vector load_quads(float *const *rows, size_t column) {
    Vector quads = _mm256_castps128_ps256(_mm_loadu_ps(rows[0] + column));
    return _mm256_insertf128_ps(quads, _mm_loadu_ps(rows[4] + column), 1);
}

static inline void store_quads(float *const *rows, size_t column, Vector quads) {
    _mm_storeu_ps(rows[0] + column, _mm256_castps256_ps128(quads));
    _mm_storeu_ps(rows[4] + column, _mm256_extractf128_ps(quads, 1));
}

#include "kernels.h"
#endif
