/* The kernels for any aarch64 CPU. */
#include "plans.h"

#if defined(__aarch64__)
#include <arm_neon.h>

#define KERNELS neon_kernels
#define NAME "baseline"
#define LANES 4
#define REGISTERS 32

typedef float32x4_t Vector;

#define broadcast vdupq_n_f32
#define multiply_add(a, b, c) vfmaq_f32(c, a, b)
#define square_root vsqrtq_f32
#define at_least vmaxq_f32
#define at_most vminq_f32
#define interleave_low vzip1q_f32
#define interleave_high vzip2q_f32

static inline Vector load_quads(float *const *rows, size_t column) {
    return vld1q_f32(rows[0] + column);
}

static inline void store_quads(float *const *rows, size_t column, Vector quads) {
    vst1q_f32(rows[0] + column, quads);
}

#include "kernels.h"
#endif
