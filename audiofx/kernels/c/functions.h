/* The logarithm, exponential and tanh of each lane, to a few units in the last place. */

typedef int32_t Integers __attribute__((vector_size(sizeof(Vector))));
typedef uint32_t Bits __attribute__((vector_size(sizeof(Vector))));

#define MANTISSA_BITS 23
#define LN_2 0.693147181f

/* `mask` is the result of a comparison. */
ALWAYS_INLINE Vector choose(Integers mask, Vector if_true, Vector if_false) {
    return (Vector)((mask & (Integers)if_true) | (~mask & (Integers)if_false));
}

/* Returns the polynomial with these coefficients, highest first. */
ALWAYS_INLINE Vector polynomial(Vector x, const float *coefficients, size_t count) {
    Vector sum = broadcast(coefficients[0]);
    UNROLLED for (size_t i = 1; i < count; i++) {
        sum = multiply_add(sum, x, broadcast(coefficients[i]));
    }
    return sum;
}

/* `x` is at least FLT_MIN. Infinity and NaN come back as they are. */
ALWAYS_INLINE Vector natural_log(Vector x) {
    /* x = 2^exponent * mantissa, with the mantissa between sqrt(1/2) and sqrt(2). */
    Bits least_mantissa = (Bits)broadcast(0.707106781f);
    Integers exponent = (Integers)((Bits)x - least_mantissa) >> MANTISSA_BITS;
    Vector mantissa = (Vector)((Bits)x - ((Bits)exponent << MANTISSA_BITS));

    /* ln(mantissa) = 2 atanh(ratio), whose series is short since |ratio| < 0.172. */
    static const float SERIES[] = {2.0f / 9, 2.0f / 7, 2.0f / 5, 2.0f / 3, 2.0f};
    Vector ratio = (mantissa - 1.0f) / (mantissa + 1.0f);
    Vector of_mantissa = ratio * polynomial(ratio * ratio, SERIES, 5);
    Vector doublings = (Vector) __builtin_convertvector(exponent, Vector);
    Vector result = multiply_add(doublings, broadcast(LN_2), of_mantissa);
    return choose((Integers)(x < broadcast(__builtin_inff())), result, x);
}

/* exp(x) = power * (1 + excess), where `power` is a power of two. */
typedef struct {
    Vector power, excess;
} Exponential;

/* |x| is at most 80. */
ALWAYS_INLINE Exponential split_exponential(Vector x) {
    /* x = doublings * ln 2 + rest. Adding 1.5 * 2^23 rounds to an integer, in the lowest bits. */
    const float ROUNDER = 12582912.0f;
    Vector rounded = multiply_add(x, broadcast(1 / LN_2), broadcast(ROUNDER));
    Vector doublings = rounded - ROUNDER;
    Vector rest = multiply_add(doublings, broadcast(-LN_2), x);
    Vector power = (Vector)(((Bits)rounded << MANTISSA_BITS) + (Bits)broadcast(1.0f));

    static const float SERIES[] = {1.0f / 5040, 1.0f / 720, 1.0f / 120, 1.0f / 24,
                                   1.0f / 6,    1.0f / 2,   1.0f};
    return (Exponential){power, rest * polynomial(rest, SERIES, 7)};
}

/* `x` is at most 80, and is raised to -80. */
ALWAYS_INLINE Vector exponential(Vector x) {
    Exponential parts = split_exponential(at_least(x, broadcast(-80.0f)));
    return multiply_add(parts.power, parts.excess, parts.power);
}

/* Returns exp(x) - 1, which keeps the precision of a small `x`. */
ALWAYS_INLINE Vector exp_minus_one(Vector x) {
    Exponential parts = split_exponential(x);
    return multiply_add(parts.power, parts.excess, parts.power - 1.0f);
}

ALWAYS_INLINE Vector hyperbolic_tangent(Vector x) {
    /* Beyond this the result rounds to 1. */
    const float SATURATED = 10.0f;
    x = at_most(at_least(x, broadcast(-SATURATED)), broadcast(SATURATED));
    Vector growth = exp_minus_one(x + x);
    return growth / (growth + 2.0f);
}
