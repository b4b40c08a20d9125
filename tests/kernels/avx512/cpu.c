/* Stands in for the kernels' cpu.c, and offers the emulated AVX-512 alone. */
#include "plans.h"

extern const Kernels avx512_kernels;

size_t find_kernels(const Kernels *found[MAX_INSTRUCTION_SETS]) {
    found[0] = &avx512_kernels;
    return 1;
}
