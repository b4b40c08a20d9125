/* An LSTM layer over a batch of sequences, with one hidden unit in each lane. */
#include <string.h>

/* A part of the batch on its way through the steps. */
typedef struct {
    const Lstm *plan;
    Sequences x, y;
    size_t first_row, batch;
    const float *hidden[LSTM_ROWS]; /* each row's last output */
    Vector *cells;                  /* [block][row] */
    Gates *gates;                   /* [block][step in the chunk][row] */
} Group;

static size_t units_in(const Lstm *plan, size_t block) {
    return smaller(LANES, plan->hidden - block * LANES);
}

/* The sigmoid gates' weights are halved already. */
ALWAYS_INLINE Vector sigmoid_of_twice(Vector half) {
    return multiply_add(hyperbolic_tangent(half), broadcast(0.5f), broadcast(0.5f));
}

/* Updates the cells of one block from their gates, and writes their output for this step. */
static void update_cells(const Group *group, size_t block, const Gates *gates, size_t step) {
    Vector *cells = group->cells + block * group->batch;
    for (size_t row = 0; row < group->batch; row++) {
        const Vector *sums = gates[row].gates;
        Vector admitted = sigmoid_of_twice(sums[INPUT_GATE]) * hyperbolic_tangent(sums[CANDIDATE]);
        cells[row] = multiply_add(sigmoid_of_twice(sums[FORGET_GATE]), cells[row], admitted);
    }
    /* In a loop of its own, the output does not wait for its cell. */
    size_t units = units_in(group->plan, block);
    for (size_t row = 0; row < group->batch; row++) {
        Vector gate = sigmoid_of_twice(gates[row].gates[OUTPUT_GATE]);
        Vector output = gate * hyperbolic_tangent(cells[row]);
        float *destination = step_of(group->y, step, group->first_row + row) + block * LANES;
        if (units == LANES)
            memcpy(destination, &output, sizeof output);
        else
            memcpy(destination, &output, units * sizeof(float));
    }
}

/* Sets the gates of several steps to the bias plus the inputs' part. */
static void project_inputs(const Group *group, size_t first_step, size_t step_count) {
    const Lstm *plan = group->plan;
    const float *rows[LSTM_ROWS];
    size_t row_count = 0;
    for (size_t step = first_step; step < first_step + step_count; step++)
        for (size_t row = 0; row < group->batch; row++)
            rows[row_count++] = step_of(group->x, step, group->first_row + row);
    for (size_t block = 0; block < plan->blocks; block++) {
        Product product = {
            .rows = rows,
            .inputs = plan->inputs,
            .weights = (const Vector *)plan->input_weights + block * GATES * plan->inputs,
            .starts = (const Gates *)plan->bias + block,
            .start_stride = 0,
            .sums = group->gates + block * row_count,
        };
        multiply(&product, row_count);
    }
}

/* Adds the hidden state's part to one step's gates, whose blocks lie `block_stride` apart. */
static void take_step(Group *group, size_t step, Gates *gates, size_t block_stride) {
    const Lstm *plan = group->plan;
    for (size_t i = 0; i < plan->blocks; i++) {
        /* Every other step goes backwards, and so begins with weights that are still cached. */
        size_t block = step % 2 ? plan->blocks - 1 - i : i;
        Gates *sums = gates + block * block_stride;
        Product product = {
            .rows = group->hidden,
            .inputs = plan->hidden,
            .weights = (const Vector *)plan->hidden_weights + block * GATES * plan->hidden,
            .starts = sums,
            .start_stride = 1,
            .sums = sums,
        };
        multiply(&product, group->batch);
        update_cells(group, block, sums, step);
    }
    for (size_t row = 0; row < group->batch; row++)
        group->hidden[row] = step_of(group->y, step, group->first_row + row);
}

static void load_state(Group *group, Rows hidden, Rows cell) {
    for (size_t row = 0; row < group->batch; row++) {
        group->hidden[row] = row_of(hidden, group->first_row + row);
        for (size_t block = 0; block < group->plan->blocks; block++) {
            Vector units = broadcast(0);
            memcpy(&units, row_of(cell, group->first_row + row) + block * LANES,
                   units_in(group->plan, block) * sizeof(float));
            group->cells[block * group->batch + row] = units;
        }
    }
}

static void store_state(const Group *group, Rows hidden, Rows cell) {
    for (size_t row = 0; row < group->batch; row++) {
        memmove(row_of(hidden, group->first_row + row), group->hidden[row],
                hidden.width * sizeof(float));
        for (size_t block = 0; block < group->plan->blocks; block++)
            memcpy(row_of(cell, group->first_row + row) + block * LANES,
                   &group->cells[block * group->batch + row],
                   units_in(group->plan, block) * sizeof(float));
    }
}

/* The inputs of a small batch are projected for many steps at once, so that a single step reads
 * only the hidden state's weights. */
static void run_group(Group *group) {
    size_t chunk = LSTM_ROWS / group->batch;
    for (size_t first = 0; first < group->x.steps; first += chunk) {
        size_t count = smaller(chunk, group->x.steps - first);
        project_inputs(group, first, count);
        for (size_t i = 0; i < count; i++)
            take_step(group, first + i, group->gates + i * group->batch, count * group->batch);
    }
}

/* Fills `y`, and advances `hidden` and `cell` to the last step. There is at least one step. */
static void run_lstm(const Lstm *plan, Sequences x, Sequences y, Rows hidden, Rows cell,
                     void *scratch) {
    Group group = {.plan = plan, .x = x, .y = y, .cells = scratch};
    group.gates = (Gates *)(group.cells + plan->blocks * lstm_rows(x));
    for (size_t groups_left = divide_up(x.batch, LSTM_ROWS); groups_left; groups_left--) {
        group.batch = (x.batch - group.first_row) / groups_left;
        load_state(&group, hidden, cell);
        run_group(&group);
        store_state(&group, hidden, cell);
        group.first_row += group.batch;
    }
}
