/* The best path through a grid of pitches. `dsp/viterbi.py` defines both functions.
 *
 * They only add and compare, in NumPy's order, so their results are exactly NumPy's. The compiler
 * vectorizes the loops over bins.
 */

static inline float higher(float a, float b) {
    return a > b ? a : b;
}

/* Sets `arrivals` to the best score with which each bin of one layer can be reached. */
static void arrive(const Transitions *moves, const float *same_layer, const float *other_layer,
                   float *restrict padded, float *restrict arrivals) {
    size_t bins = moves->bins;
    float *departures = padded + moves->steps / 2;
    for (size_t bin = 0; bin < bins; bin++) {
        float best = higher(same_layer[bin] + moves->stay, other_layer[bin] + moves->change);
        departures[bin] = best + moves->leave[bin];
        arrivals[bin] = moves->jump;
    }
    for (size_t step = 0; step < moves->steps; step++) {
        float score = moves->step[step];
        for (size_t bin = 0; bin < bins; bin++)
            arrivals[bin] = higher(padded[bin + step] + score, arrivals[bin]);
    }
}

static void subtract_maximum(float *values, size_t count) {
    /* One running maximum would wait for each comparison. */
    enum { PARTS = 16 };
    float parts[PARTS], best = values[0];
    for (size_t part = 0; part < PARTS; part++)
        parts[part] = best;
    size_t i = 0;
    for (; i + PARTS <= count; i += PARTS)
        for (size_t part = 0; part < PARTS; part++)
            parts[part] = higher(values[i + part], parts[part]);
    for (; i < count; i++)
        best = higher(values[i], best);
    for (size_t part = 0; part < PARTS; part++)
        best = higher(parts[part], best);
    for (i = 0; i < count; i++)
        values[i] -= best;
}

static void accumulate_scores(const Transitions *moves, Rows scores, float *scratch) {
    size_t bins = moves->bins;
    float *arrivals = scratch, *padded = scratch + bins;
    for (size_t i = 0; i < bins + moves->steps; i++)
        padded[i] = -__builtin_inff();
    for (size_t frame = 1; frame < scores.count; frame++) {
        const float *earlier = row_of(scores, frame - 1);
        float *row = row_of(scores, frame);
        for (size_t layer = 0; layer < 2; layer++) {
            arrive(moves, earlier + layer * bins, earlier + (1 - layer) * bins, padded, arrivals);
            for (size_t bin = 0; bin < bins; bin++)
                row[layer * bins + bin] += arrivals[bin];
        }
        subtract_maximum(row, 2 * bins);
    }
}

static size_t index_of_maximum(const float *values, size_t count) {
    size_t best = 0;
    for (size_t i = 1; i < count; i++)
        if (values[i] > values[best])
            best = i;
    return best;
}

/* Returns the state, of those with the scores `earlier`, from which `state` is best reached. */
static size_t best_origin(const Transitions *moves, const float *earlier, size_t state) {
    size_t bins = moves->bins, reach = moves->steps / 2, target = state % bins;
    size_t first = target - smaller(target, reach), stop = smaller(target + reach + 1, bins);
    size_t origin = 0;
    float best = -__builtin_inff();
    for (size_t layer = 0; layer < 2; layer++) {
        float of_layer = layer == state / bins ? moves->stay : moves->change;
        for (size_t bin = first; bin < stop; bin++) {
            float departure = earlier[layer * bins + bin] + of_layer + moves->leave[bin];
            float score = departure + moves->step[bin + reach - target];
            if (score > best) {
                best = score;
                origin = layer * bins + bin;
            }
        }
    }
    return best >= moves->jump ? origin : index_of_maximum(earlier, 2 * bins);
}

static void trace_back(const Transitions *moves, Rows scores, size_t state, float *states) {
    for (size_t frame = scores.count; frame-- > 0;) {
        states[frame] = (float)state;
        if (frame)
            state = best_origin(moves, row_of(scores, frame - 1), state);
    }
}
