/* Descriptors of the spectrum in each lane. `stages/spectral/descriptors.py` defines them. */
#include <float.h>

/* A sum is taken a run at a time, which keeps its rounding small. */
#define SUM_RUN 64

/* Returns the sum of `values[i] * (hertz[i] - centre)`, or of that with the last term squared. */
ALWAYS_INLINE Vector moment(const Vector *values, const float *hertz, size_t count, Vector centre,
                            bool squared) {
    Vector sum = broadcast(0);
    for (size_t first = 0; first < count; first += SUM_RUN) {
        Vector part = broadcast(0);
        for (size_t i = first; i < smaller(first + SUM_RUN, count); i++) {
            Vector distance = hertz[i] - centre;
            if (squared)
                distance *= distance;
            part = multiply_add(values[i], distance, part);
        }
        sum += part;
    }
    return sum;
}

/* Returns the sum of the magnitudes as a divisor, which is 1 for silence. */
static Vector divisor_of(const Vector *magnitudes, size_t count) {
    Vector sum = total(magnitudes, count, false);
    return choose((Integers)(sum < broadcast(FLT_MIN)), broadcast(1), sum);
}

static Vector centroid(const Vector *magnitudes, const float *hertz, size_t count) {
    return moment(magnitudes, hertz, count, broadcast(0), false) / divisor_of(magnitudes, count);
}

static Vector bandwidth(const Vector *magnitudes, const float *hertz, size_t count) {
    Vector divisor = divisor_of(magnitudes, count);
    Vector centre = moment(magnitudes, hertz, count, broadcast(0), false) / divisor;
    return square_root(moment(magnitudes, hertz, count, centre, true) / divisor);
}

/* Overwrites the magnitudes with their running sum. */
static Vector rolloff(Vector *magnitudes, const float *hertz, size_t count, float fraction) {
    Vector sum = broadcast(0);
    for (size_t i = 0; i < count; i++)
        magnitudes[i] = sum += magnitudes[i];
    Vector threshold = sum * fraction, lowest = broadcast(hertz[0]);
    for (size_t i = count; i-- > 0;)
        lowest = choose((Integers)(magnitudes[i] >= threshold), broadcast(hertz[i]), lowest);
    return lowest + 0.0f * sum; /* A bin's number would hide an overflow. */
}

/* Overwrites the powers. */
static Vector flatness(Vector *powers, size_t count, float floor) {
    for (size_t i = 0; i < count; i++)
        powers[i] = at_least(powers[i], broadcast(floor));
    Vector arithmetic = total(powers, count, false) / (float)count;
    /* The logarithms of the ratios are small, and so is the rounding of their sum. */
    Vector scale = 1.0f / arithmetic;
    for (size_t i = 0; i < count; i++)
        powers[i] = natural_log(at_least(powers[i] * scale, broadcast(FLT_MIN)));
    return exponential(total(powers, count, false) / (float)count);
}

/* Returns the mean of the `kept` largest of `sign * values`, without that sign. */
static Vector mean_of_extremes(const Vector *values, size_t count, size_t kept, float sign) {
    Vector largest[MAX_EXTREMES];
    for (size_t rank = 0; rank < kept; rank++)
        largest[rank] = broadcast(-FLT_MAX);
    for (size_t i = 0; i < count; i++) {
        /* The value sinks to its rank, and pushes each smaller one down by one. */
        Vector sinking = sign * values[i];
        for (size_t rank = 0; rank < kept; rank++) {
            Vector held = largest[rank];
            largest[rank] = at_least(held, sinking);
            sinking = at_most(sinking, held);
        }
    }
    return total(largest, kept, false) * (sign / (float)kept);
}

/* Writes each band's valley, then each band's peak. */
static void contrast(const Descriptor *plan, const Vector *magnitudes, Vector *results) {
    for (size_t i = 0; i < plan->band_count; i++) {
        ContrastBand band = plan->bands[i];
        const Vector *inside = magnitudes + band.start;
        /* Comparisons would drop a NaN. */
        Vector zero_or_nan = 0.0f * total(inside, band.count, false);
        results[i] = mean_of_extremes(inside, band.count, band.extremes, -1);
        results[plan->band_count + i] =
            mean_of_extremes(inside, band.count, band.extremes, 1) + zero_or_nan;
    }
}

static void describe(const Descriptor *plan, Frame *frame) {
    Vector *values = frame->values, *results = frame->spare;
    size_t count = frame->count;
    if (plan->kind == FLATNESS && !plan->takes_powers)
        take_squares(*frame);
    if (plan->kind != FLATNESS && plan->takes_powers)
        take_roots(*frame);

    if (plan->kind == CENTROID)
        results[0] = centroid(values, plan->hertz, count);
    else if (plan->kind == BANDWIDTH)
        results[0] = bandwidth(values, plan->hertz, count);
    else if (plan->kind == ROLLOFF)
        results[0] = rolloff(values, plan->hertz, count, plan->threshold);
    else if (plan->kind == FLATNESS)
        results[0] = flatness(values, count, plan->threshold);
    else
        contrast(plan, values, results);
    take_spare(frame, descriptor_outputs(plan));
}
