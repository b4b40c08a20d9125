/* The FFT of one frame in each lane. It reads like scalar code, and needs no shuffles.
 *
 * Pairs of real samples are taken as complex points, and transformed in place by decimation in
 * frequency. The bins of the real transform are then split out of the result.
 */

typedef struct {
    Vector re, im;
} Complex;

#define MAX_RADIX 8
/* A transform of up to this size stays in the first-level cache through all its passes. */
#define CACHED_BYTES 16384

ALWAYS_INLINE Complex add(Complex a, Complex b) {
    return (Complex){a.re + b.re, a.im + b.im};
}

ALWAYS_INLINE Complex subtract(Complex a, Complex b) {
    return (Complex){a.re - b.re, a.im - b.im};
}

ALWAYS_INLINE Complex conjugate(Complex a) {
    return (Complex){a.re, -a.im};
}

ALWAYS_INLINE Complex times_minus_i(Complex a) {
    return (Complex){a.im, -a.re};
}

/* Returns a + factor * b. */
ALWAYS_INLINE Complex add_scaled(Complex a, float factor, Complex b) {
    return (Complex){a.re + factor * b.re, a.im + factor * b.im};
}

ALWAYS_INLINE Complex rotate(Complex a, Twiddle by) {
    return (Complex){a.re * by.re - a.im * by.im, a.re * by.im + a.im * by.re};
}

/* The butterflies: each replaces its points by their DFT. */

ALWAYS_INLINE void dft_2(Complex *x) {
    Complex sum = add(x[0], x[1]);
    x[1] = subtract(x[0], x[1]);
    x[0] = sum;
}

ALWAYS_INLINE void dft_3(Complex *x) {
    const float SIN = 0.866025404f;
    Complex sum = add(x[1], x[2]), turned = times_minus_i(subtract(x[1], x[2]));
    Complex centre = add_scaled(x[0], -0.5f, sum);
    x[0] = add(x[0], sum);
    x[1] = add_scaled(centre, SIN, turned);
    x[2] = add_scaled(centre, -SIN, turned);
}

ALWAYS_INLINE void dft_4(Complex *x) {
    Complex even_sum = add(x[0], x[2]), even_difference = subtract(x[0], x[2]);
    Complex odd_sum = add(x[1], x[3]), turned = times_minus_i(subtract(x[1], x[3]));
    x[0] = add(even_sum, odd_sum);
    x[1] = add(even_difference, turned);
    x[2] = subtract(even_sum, odd_sum);
    x[3] = subtract(even_difference, turned);
}

ALWAYS_INLINE void dft_5(Complex *x) {
    /* Of one and two fifths of a turn. */
    const float COS_1 = 0.309016994f, SIN_1 = 0.951056516f;
    const float COS_2 = -0.809016994f, SIN_2 = 0.587785252f;
    Complex sum_1 = add(x[1], x[4]), turned_1 = times_minus_i(subtract(x[1], x[4]));
    Complex sum_2 = add(x[2], x[3]), turned_2 = times_minus_i(subtract(x[2], x[3]));
    Complex cosines_1 = add_scaled(add_scaled(x[0], COS_1, sum_1), COS_2, sum_2);
    Complex cosines_2 = add_scaled(add_scaled(x[0], COS_2, sum_1), COS_1, sum_2);
    /* Both lack a factor SIN_1, which the last additions apply at no cost. */
    Complex sines_1 = add_scaled(turned_1, SIN_2 / SIN_1, turned_2);
    Complex minus_sines_2 = add_scaled(turned_2, -SIN_2 / SIN_1, turned_1);
    x[0] = add(x[0], add(sum_1, sum_2));
    x[1] = add_scaled(cosines_1, SIN_1, sines_1);
    x[2] = add_scaled(cosines_2, -SIN_1, minus_sines_2);
    x[3] = add_scaled(cosines_2, SIN_1, minus_sines_2);
    x[4] = add_scaled(cosines_1, -SIN_1, sines_1);
}

ALWAYS_INLINE void dft_8(Complex *x) {
    const float SQRT_HALF = 0.707106781f;
    Complex even[4] = {x[0], x[2], x[4], x[6]}, odd[4] = {x[1], x[3], x[5], x[7]};
    dft_4(even);
    dft_4(odd);
    /* Odd bin k turns by k eighths. The diagonal ones come out sqrt(2) times too long. */
    odd[1] = add(odd[1], times_minus_i(odd[1]));
    odd[2] = times_minus_i(odd[2]);
    odd[3] = subtract(times_minus_i(odd[3]), odd[3]);
    UNROLLED for (size_t k = 0; k < 4; k++) {
        float length = k % 2 ? SQRT_HALF : 1.0f;
        x[k] = add_scaled(even[k], length, odd[k]);
        x[k + 4] = add_scaled(even[k], -length, odd[k]);
    }
}

/* Transforms `radix` points that lie `span` apart. No twiddles stand for ones. */
ALWAYS_INLINE void butterfly(Complex *points, size_t radix, size_t span, const Twiddle *twiddles) {
    Complex x[MAX_RADIX];
    UNROLLED for (size_t i = 0; i < radix; i++) {
        x[i] = (Complex){points[i * span].re, points[i * span].im};
    }
    if (radix == 2)
        dft_2(x);
    else if (radix == 3)
        dft_3(x);
    else if (radix == 4)
        dft_4(x);
    else if (radix == 5)
        dft_5(x);
    else
        dft_8(x);
    UNROLLED for (size_t i = 0; i < radix; i++) {
        Complex result = i && twiddles ? rotate(x[i], twiddles[i - 1]) : x[i];
        points[i * span].re = result.re;
        points[i * span].im = result.im;
    }
}

ALWAYS_INLINE void pass_of_radix(size_t radix, FftPass pass, Complex *points, size_t count) {
    Complex *end = points + count;
    if (pass.span == 1) {
        for (; points < end; points += radix)
            butterfly(points, radix, 1, NULL);
        return;
    }
    for (; points < end; points += radix * pass.span) {
        butterfly(points, radix, pass.span, NULL);
        for (size_t i = 1; i < pass.span; i++)
            butterfly(points + i, radix, pass.span, &pass.twiddles[i * (radix - 1)]);
    }
}

/* Runs a pass over all the transforms in `count` points. */
static void run_pass(FftPass pass, Complex *points, size_t count) {
    if (pass.radix == 2)
        pass_of_radix(2, pass, points, count);
    else if (pass.radix == 3)
        pass_of_radix(3, pass, points, count);
    else if (pass.radix == 4)
        pass_of_radix(4, pass, points, count);
    else if (pass.radix == 5)
        pass_of_radix(5, pass, points, count);
    else
        pass_of_radix(8, pass, points, count);
}

/* Finishes one transform of `count` points, from pass `first` on. */
static void transform(const Fft *fft, size_t first, Complex *points, size_t count) {
    if (count * sizeof(Complex) <= CACHED_BYTES) {
        for (size_t i = first; i < fft->pass_count; i++)
            run_pass(fft->passes[i], points, count);
        return;
    }
    FftPass pass = fft->passes[first];
    run_pass(pass, points, count);
    for (size_t part = 0; part < pass.radix; part++)
        transform(fft, first + 1, points + part * pass.span, pass.span);
}

typedef struct {
    Complex low, high;
} BinPair;

/* Returns twice the bins `bin` and `points - bin` of the real samples' DFT. */
ALWAYS_INLINE BinPair split(const Fft *fft, const Complex *points, size_t bin) {
    Complex rising = points[fft->positions[bin]];
    Complex falling = conjugate(points[fft->positions[bin ? fft->points - bin : 0]]);
    Complex of_even_samples = add(rising, falling);
    Complex of_odd_samples = times_minus_i(subtract(rising, falling));
    Complex delayed = rotate(of_odd_samples, fft->split_twiddles[bin]);
    return (BinPair){add(of_even_samples, delayed), conjugate(subtract(of_even_samples, delayed))};
}

ALWAYS_INLINE Vector squared_length(Complex a) {
    return a.re * a.re + a.im * a.im;
}

/* Writes `fft->points + 1` bins. `samples` are half their true size, and are overwritten. */
static void complex_spectrum(const Fft *restrict fft, Vector *restrict samples,
                             Complex *restrict bins) {
    Complex *points = (Complex *)samples;
    transform(fft, 0, points, fft->points);
    for (size_t bin = 0; bin <= fft->points / 2; bin++) {
        BinPair pair = split(fft, points, bin);
        bins[bin] = pair.low;
        bins[fft->points - bin] = pair.high;
    }
}

/* The same, with each bin's power. */
static void power_spectrum(const Fft *restrict fft, Vector *restrict samples,
                           Vector *restrict power) {
    Complex *points = (Complex *)samples;
    transform(fft, 0, points, fft->points);
    for (size_t bin = 0; bin <= fft->points / 2; bin++) {
        BinPair pair = split(fft, points, bin);
        power[bin] = squared_length(pair.low);
        power[fft->points - bin] = squared_length(pair.high);
    }
}
