/* The kernels for any x86-64 CPU. */
#include "plans.h"

#if defined(__x86_64__)
#include <immintrin.h>

#define KERNELS sse2_kernels
#define NAME "baseline"
#define LANES 4
#define REGISTERS 16

typedef __m128 Vector;

#define broadcast _mm_set1_ps
#define square_root _mm_sqrt_ps
#define at_least(x, least) _mm_max_ps(least, x)
#define at_most(x, most) _mm_min_ps(most, x)
#define interleave_low _mm_unpacklo_ps
#define interleave_high _mm_unpackhi_ps

static inline Vector multiply_add(Vector a, Vector b, Vector c) {
    return a * b + c;
}

static inline Vector load_quads(float *const *rows, size_t column) {
    return _mm_loadu_ps(rows[0] + column);
}

static inline void store_quads(float *const *rows, size_t column, Vector quads) {
    _mm_storeu_ps(rows[0] + column, quads);
}

#include "kernels.h"
#endif
