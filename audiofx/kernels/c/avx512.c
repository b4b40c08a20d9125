/* The kernels for x86-64 CPUs with AVX-512. */
#include "plans.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNELS avx512_kernels
#define NAME "avx512"
#define LANES 16
#define REGISTERS 32

typedef __m512 Vector;

#define broadcast _mm512_set1_ps
#define multiply_add _mm512_fmadd_ps
#define square_root _mm512_sqrt_ps
#define at_least(x, least) _mm512_max_ps(least, x)
#define at_most(x, most) _mm512_min_ps(most, x)
#define interleave_low _mm512_unpacklo_ps
#define interleave_high _mm512_unpackhi_ps

static inline Vector load_quads(float *const *rows, size_t column) {
    Vector quads = _mm512_castps128_ps512(_mm_loadu_ps(rows[0] + column));
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(rows[4] + column), 1);
    quads = _mm512_insertf32x4(quads, _mm_loadu_ps(rows[8] + column), 2);
    return _mm512_insertf32x4(quads, _mm_loadu_ps(rows[12] + column), 3);
}

static inline void store_quads(float *const *rows, size_t column, Vector quads) {
    _mm_storeu_ps(rows[0] + column, _mm512_castps512_ps128(quads));
    _mm_storeu_ps(rows[4] + column, _mm512_extractf32x4_ps(quads, 1));
    _mm_storeu_ps(rows[8] + column, _mm512_extractf32x4_ps(quads, 2));
    _mm_storeu_ps(rows[12] + column, _mm512_extractf32x4_ps(quads, 3));
}

#include "kernels.h"
#endif
