/* Chooses an FFT's passes, and builds its tables in double precision. */
#include <math.h>
#include <stdlib.h>

#include "plans.h"

static const double PI = 3.14159265358979323846;

/* Returns the radix of the next pass over `length` points, or 0 if there is none. */
static size_t next_radix(size_t length) {
    static const size_t RADICES[] = {5, 3, 4, 2};
    /* 8 needs more registers than AVX2 has, unless it comes last, with no twiddles. */
    if (length == 8)
        return 8;
    for (size_t i = 0; i < sizeof RADICES / sizeof *RADICES; i++)
        if (length % RADICES[i] == 0)
            return RADICES[i];
    return 0;
}

/* Returns exp(-2 pi i numerator / denominator). */
static Twiddle root_of_unity(size_t numerator, size_t denominator) {
    double angle = -2 * PI * (double)numerator / (double)denominator;
    return (Twiddle){(float)cos(angle), (float)sin(angle)};
}

bool is_fft_size(size_t n_fft) {
    if (n_fft < 2 || n_fft % 2)
        return false;
    size_t length = n_fft / 2;
    while (length > 1 && next_radix(length))
        length /= next_radix(length);
    return length == 1;
}

static void plan_passes(Fft *fft) {
    Twiddle *twiddle = fft->pass_twiddles;
    for (size_t length = fft->points; length > 1;) {
        size_t radix = next_radix(length), span = length / radix;
        fft->passes[fft->pass_count++] = (FftPass){radix, span, twiddle};
        for (size_t point = 0; point < span; point++)
            for (size_t branch = 1; branch < radix; branch++)
                *twiddle++ = root_of_unity(point * branch, length);
        length = span;
    }
}

/* Each pass sorts the frequencies by their lowest remaining digit. */
static uint32_t position_of(const Fft *fft, size_t frequency) {
    size_t position = 0;
    for (size_t i = 0; i < fft->pass_count; i++) {
        position += frequency % fft->passes[i].radix * fft->passes[i].span;
        frequency /= fft->passes[i].radix;
    }
    return (uint32_t)position;
}

bool plan_fft(Fft *fft, size_t n_fft) {
    size_t points = n_fft / 2;
    *fft = (Fft){
        .points = points,
        .pass_twiddles = malloc(points * sizeof(Twiddle)),
        .split_twiddles = malloc((points / 2 + 1) * sizeof(Twiddle)),
        .positions = malloc(points * sizeof(uint32_t)),
    };
    if (!fft->pass_twiddles || !fft->split_twiddles || !fft->positions)
        return false;
    plan_passes(fft);
    for (size_t bin = 0; bin <= points / 2; bin++)
        fft->split_twiddles[bin] = root_of_unity(bin, n_fft);
    for (size_t frequency = 0; frequency < points; frequency++)
        fft->positions[frequency] = position_of(fft, frequency);
    return true;
}

void free_fft(Fft *fft) {
    free(fft->pass_twiddles);
    free(fft->split_twiddles);
    free(fft->positions);
}
