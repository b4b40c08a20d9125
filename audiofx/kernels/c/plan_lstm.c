/* Packs an LSTM's weights in the order in which the kernel reads them. */
#include <stdlib.h>

#include "plans.h"

/* `weights` is [GATES * hidden][inputs]. The lanes past the last unit stay zero. */
static void pack(float *packed, Rows weights, const Kernels *kernels) {
    size_t hidden = weights.count / GATES, inputs = weights.width;
    size_t lanes = kernels->lanes, panel_width = kernels->panel * lanes;
    for (size_t unit = 0; unit < hidden; unit++) {
        for (size_t gate = 0; gate < GATES; gate++) {
            size_t column = (unit / lanes * GATES + gate) * lanes + unit % lanes;
            float *panel = packed + column / panel_width * panel_width * inputs;
            const float *row = row_of(weights, gate * hidden + unit);
            /* sigmoid(x) = (1 + tanh(x / 2)) / 2, so one function serves all gates. */
            float scale = gate == CANDIDATE ? 1.0f : 0.5f;
            for (size_t input = 0; input < inputs; input++)
                panel[input * panel_width + column % panel_width] = scale * row[input];
        }
    }
}

bool plan_lstm(Lstm *lstm, const Kernels *kernels, Rows input_weights, Rows hidden_weights,
               const float *bias) {
    size_t inputs = input_weights.width, hidden = hidden_weights.width;
    size_t blocks = divide_up(hidden, kernels->lanes), columns = blocks * GATES * kernels->lanes;
    *lstm = (Lstm){.inputs = inputs, .hidden = hidden, .blocks = blocks};
    lstm->memory = calloc(columns * (1 + inputs + hidden) + ALIGNMENT, sizeof(float));
    if (!lstm->memory)
        return false;
    lstm->bias = aligned(lstm->memory);
    lstm->input_weights = lstm->bias + columns;
    lstm->hidden_weights = lstm->input_weights + columns * inputs;
    pack(lstm->bias, (Rows){(float *)bias, GATES * hidden, 1, 1}, kernels);
    pack(lstm->input_weights, input_weights, kernels);
    pack(lstm->hidden_weights, hidden_weights, kernels);
    return true;
}

void free_lstm(Lstm *lstm) {
    free(lstm->memory);
}
