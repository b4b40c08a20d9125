/* The values of one frame in each lane, and what any step may do with them. */

/* A frame's values, and room for the result of a step that cannot work in place. */
typedef struct {
    Vector *values, *spare;
    size_t count;
} Frame;

static void take_spare(Frame *frame, size_t count) {
    *frame = (Frame){frame->spare, frame->values, count};
}

ALWAYS_INLINE Vector accumulate(Vector sum, Vector value, bool squared) {
    if (squared)
        return multiply_add(value, value, sum);
    return sum + value;
}

/* Returns the sum of the values or of their squares. Partial sums are faster and more exact. */
ALWAYS_INLINE Vector total(const Vector *values, size_t count, bool squared) {
    enum { PARTS = 4, RUN = 256 };
    Vector sum = broadcast(0);
    size_t i = 0;
    while (i + PARTS <= count) {
        Vector parts[PARTS] = {0};
        for (size_t stop = smaller(i + RUN, count); i + PARTS <= stop; i += PARTS) {
            UNROLLED for (size_t part = 0; part < PARTS; part++) {
                parts[part] = accumulate(parts[part], values[i + part], squared);
            }
        }
        sum += (parts[0] + parts[1]) + (parts[2] + parts[3]);
    }
    for (; i < count; i++)
        sum = accumulate(sum, values[i], squared);
    return sum;
}

static void add_constant(Frame frame, float constant) {
    for (size_t i = 0; i < frame.count; i++)
        frame.values[i] += constant;
}

static void take_roots(Frame frame) {
    for (size_t i = 0; i < frame.count; i++)
        frame.values[i] = square_root(frame.values[i]);
}

static void take_squares(Frame frame) {
    for (size_t i = 0; i < frame.count; i++)
        frame.values[i] *= frame.values[i];
}
