/* The product of some rows with one block of an LSTM's packed weights.
 *
 * Each sum takes its terms in the same order and with the same instruction in any tile, so a
 * row's result does not depend on the rows beside it.
 */

/* A tile's sums stay in registers, beside a panel's weights for one input. */
#define TILE_ROWS 6
#define PANEL (REGISTERS / 8)
/* So few rows need all gates at once, or each sum would wait for its last addition. */
#define FEW_ROWS 3
#define PREFETCH_BYTES 2048

typedef struct {
    Vector gates[GATES];
} Gates;

/* sums[row] = starts[row * start_stride] + rows[row] x weights */
typedef struct {
    const float *const *rows;
    size_t inputs;
    const Vector *weights; /* [panel][input][PANEL] */
    const Gates *starts;
    size_t start_stride;
    Gates *sums;
} Product;

/* Computes `gate_count` gates from `first_gate` on, for `row_count` rows from `first_row` on. */
ALWAYS_INLINE void tile(const Product *product, size_t first_row, size_t row_count,
                        size_t first_gate, size_t gate_count) {
    size_t inputs = product->inputs;
    const Vector *weights = product->weights + first_gate * inputs;
    const float *rows[TILE_ROWS];
    Vector sums[TILE_ROWS][GATES];
    UNROLLED for (size_t row = 0; row < row_count; row++) {
        const Gates *start = &product->starts[(first_row + row) * product->start_stride];
        rows[row] = product->rows[first_row + row];
        UNROLLED for (size_t gate = 0; gate < gate_count; gate++) {
            sums[row][gate] = start->gates[first_gate + gate];
        }
    }
#pragma GCC unroll 4
    for (size_t input = 0; input < inputs; input++, weights += PANEL) {
        if (row_count > FEW_ROWS) /* With fewer, the cache is busy already. */
            __builtin_prefetch((void *)((uintptr_t)weights + PREFETCH_BYTES));
        UNROLLED for (size_t row = 0; row < row_count; row++) {
            Vector value = broadcast(rows[row][input]);
            UNROLLED for (size_t gate = 0; gate < gate_count; gate++) {
                Vector weight = weights[gate / PANEL * PANEL * inputs + gate % PANEL];
                sums[row][gate] = multiply_add(value, weight, sums[row][gate]);
            }
        }
    }
    UNROLLED for (size_t row = 0; row < row_count; row++) {
        UNROLLED for (size_t gate = 0; gate < gate_count; gate++) {
            product->sums[first_row + row].gates[first_gate + gate] = sums[row][gate];
        }
    }
}

static void multiply_few_rows(const Product *product, size_t row_count) {
    if (row_count == 1)
        tile(product, 0, 1, 0, GATES);
    else if (row_count == 2)
        tile(product, 0, 2, 0, GATES);
    else
        tile(product, 0, 3, 0, GATES);
}

/* Takes all rows through one panel, which stays in the cache meanwhile. */
static void multiply_panel(const Product *product, size_t row_count, size_t first_gate) {
    size_t row = 0;
    for (size_t tiles_left = divide_up(row_count, TILE_ROWS); tiles_left; tiles_left--) {
        /* Even parts leave no tile with fewer than 3 rows. */
        size_t height = (row_count - row) / tiles_left;
        if (height == 3)
            tile(product, row, 3, first_gate, PANEL);
        else if (height == 4)
            tile(product, row, 4, first_gate, PANEL);
        else if (height == 5)
            tile(product, row, 5, first_gate, PANEL);
        else
            tile(product, row, 6, first_gate, PANEL);
        row += height;
    }
}

static void multiply(const Product *product, size_t row_count) {
    if (row_count <= FEW_ROWS) {
        multiply_few_rows(product, row_count);
        return;
    }
    for (size_t gate = 0; gate < GATES; gate += PANEL)
        multiply_panel(product, row_count, gate);
}
