/* Runs the search for a pitch path for Python. Its constants are small, so it has no plan. */
#include "binding.h"

#include <stdlib.h>

/* The arguments that both functions start with. */
typedef struct {
    const char *kernels;
    PyObject *step, *leave, *scores;
    Transitions moves;
} Search;

static const Kernels *borrow_search(Buffers *buffers, Search *search, Access access, Rows *scores) {
    Rows step, leave;
    if (!borrow_row(buffers, search->step, "step", &step) ||
        !borrow_row(buffers, search->leave, "leave", &leave) ||
        !borrow_rows(buffers, search->scores, "scores", access, scores) ||
        !require(step.width % 2, "step has an even length") ||
        !require(scores->width == 2 * leave.width, "scores do not have two states for each bin"))
        return NULL;
    search->moves.step = step.data;
    search->moves.steps = step.width;
    search->moves.leave = leave.data;
    search->moves.bins = leave.width;
    return kernels_named(search->kernels);
}

static bool accumulate(const Kernels *kernels, const Transitions *moves, Rows scores) {
    float *scratch = malloc((2 * moves->bins + moves->steps) * sizeof(float));
    if (!require_memory(scratch))
        return false;
    PyThreadState *thread = PyEval_SaveThread();
    kernels->accumulate_scores(moves, scores, scratch);
    PyEval_RestoreThread(thread);
    free(scratch);
    return true;
}

PyObject *py_accumulate_scores(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Search search;
    Transitions *moves = &search.moves;
    if (!PyArg_ParseTuple(arguments, "sOOfffO", &search.kernels, &search.step, &search.leave,
                          &moves->stay, &moves->change, &moves->jump, &search.scores))
        return NULL;
    Buffers buffers = {0};
    Rows scores;
    const Kernels *kernels = borrow_search(&buffers, &search, WRITE, &scores);
    bool done = kernels && accumulate(kernels, moves, scores);
    release_buffers(&buffers);
    return done ? Py_NewRef(Py_None) : NULL;
}

static bool trace(const Kernels *kernels, const Transitions *moves, Rows scores, Py_ssize_t state,
                  Rows states) {
    if (!require(state >= 0 && (size_t)state < scores.width, "the last state is out of range") ||
        !require(states.count == 1 && states.width == scores.count, "states has the wrong shape"))
        return false;
    PyThreadState *thread = PyEval_SaveThread();
    kernels->trace_back(moves, scores, (size_t)state, states.data);
    PyEval_RestoreThread(thread);
    return true;
}

PyObject *py_trace_back(PyObject *Py_UNUSED(module), PyObject *arguments) {
    Search search;
    Transitions *moves = &search.moves;
    Py_ssize_t state;
    PyObject *states_array;
    if (!PyArg_ParseTuple(arguments, "sOOfffOnO", &search.kernels, &search.step, &search.leave,
                          &moves->stay, &moves->change, &moves->jump, &search.scores, &state,
                          &states_array))
        return NULL;
    Buffers buffers = {0};
    Rows scores, states;
    const Kernels *kernels = borrow_search(&buffers, &search, READ, &scores);
    bool done = kernels && borrow_rows(&buffers, states_array, "states", WRITE, &states) &&
                trace(kernels, moves, scores, state, states);
    release_buffers(&buffers);
    return done ? Py_NewRef(Py_None) : NULL;
}
