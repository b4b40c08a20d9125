/* Plans and runs an LSTM layer for Python. */
#include "binding.h"

#include <stdlib.h>

static const char CAPSULE[] = "audiofx.lstm";

typedef struct {
    const Kernels *kernels;
    Lstm plan;
} Planned;

static void free_planned(Planned *planned) {
    free_lstm(&planned->plan);
    free(planned);
}

static void free_capsule(PyObject *capsule) {
    free_planned(PyCapsule_GetPointer(capsule, CAPSULE));
}

static PyObject *capsule_of(const Kernels *kernels, Rows w, Rows r, Rows bias) {
    size_t gates = GATES * r.width;
    if (!require(w.count == gates && r.count == gates && bias.width == gates,
                 "w, r and bias need four rows for each hidden unit"))
        return NULL;
    Planned *planned = calloc(1, sizeof(Planned));
    if (!require_memory(planned))
        return NULL;
    planned->kernels = kernels;
    PyObject *capsule = NULL;
    if (require_memory(plan_lstm(&planned->plan, kernels, w, r, bias.data)))
        capsule = PyCapsule_New(planned, CAPSULE, free_capsule);
    if (!capsule)
        free_planned(planned);
    return capsule;
}

PyObject *py_plan_lstm(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *name;
    PyObject *w_array, *r_array, *bias_array, *capsule = NULL;
    if (!PyArg_ParseTuple(arguments, "sOOO", &name, &w_array, &r_array, &bias_array))
        return NULL;
    const Kernels *kernels = kernels_named(name);
    Buffers buffers = {0};
    Rows w, r, bias;
    if (kernels && borrow_rows(&buffers, w_array, "w", READ, &w) &&
        borrow_rows(&buffers, r_array, "r", READ, &r) &&
        borrow_row(&buffers, bias_array, "bias", &bias))
        capsule = capsule_of(kernels, w, r, bias);
    release_buffers(&buffers);
    return capsule;
}

static bool is_state(Rows state, const Lstm *plan, size_t batch) {
    return state.count == batch && state.width == plan->hidden;
}

static bool run(const Planned *planned, Sequences x, Sequences y, Rows hidden, Rows cell) {
    const Lstm *plan = &planned->plan;
    if (!require(x.width == plan->inputs, "x has the wrong number of inputs") ||
        !require(y.steps == x.steps && y.batch == x.batch && y.width == plan->hidden,
                 "y has the wrong shape") ||
        !require(is_state(hidden, plan, x.batch) && is_state(cell, plan, x.batch),
                 "the state has the wrong shape"))
        return false;
    if (!lstm_rows(x))
        return true;
    size_t vectors = (GATES + 1) * plan->blocks * lstm_rows(x);
    void *scratch = malloc(vectors * planned->kernels->lanes * sizeof(float) + ALIGNMENT);
    if (!require_memory(scratch))
        return false;
    PyThreadState *thread = PyEval_SaveThread();
    planned->kernels->lstm(plan, x, y, hidden, cell, aligned(scratch));
    PyEval_RestoreThread(thread);
    free(scratch);
    return true;
}

PyObject *py_run_lstm(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule, *x_array, *y_array, *hidden_array, *cell_array;
    if (!PyArg_ParseTuple(arguments, "OOOOO", &capsule, &x_array, &y_array, &hidden_array,
                          &cell_array))
        return NULL;
    const Planned *planned = PyCapsule_GetPointer(capsule, CAPSULE);
    Buffers buffers = {0};
    Sequences x, y;
    Rows hidden, cell;
    bool done = planned && borrow_sequences(&buffers, x_array, "x", READ, &x) &&
                borrow_sequences(&buffers, y_array, "y", WRITE, &y) &&
                borrow_rows(&buffers, hidden_array, "hidden", WRITE, &hidden) &&
                borrow_rows(&buffers, cell_array, "cell", WRITE, &cell) &&
                run(planned, x, y, hidden, cell);
    release_buffers(&buffers);
    return done ? Py_NewRef(Py_None) : NULL;
}
