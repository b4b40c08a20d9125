/* Reads a descriptor's settings from Python. */
#include "binding.h"

#include <float.h>
#include <stdlib.h>
#include <string.h>

static bool read_band(PyObject *tuple, size_t bins, ContrastBand *band) {
    Py_ssize_t start, stop, extremes;
    if (!require(PyTuple_Check(tuple), "a band is not a tuple") ||
        !PyArg_ParseTuple(tuple, "nnn", &start, &stop, &extremes) ||
        !require(0 <= start && start < stop && (size_t)stop <= bins, "a band is out of range") ||
        !require(1 <= extremes && extremes <= stop - start && extremes <= MAX_EXTREMES,
                 "a band's extremes are out of range"))
        return false;
    *band = (ContrastBand){(size_t)start, (size_t)(stop - start), (size_t)extremes};
    return true;
}

static bool read_bands(PyObject *bands, size_t bins, Descriptor *plan) {
    Py_ssize_t count = PyTuple_Size(bands);
    if (!require(1 <= count && count <= MAX_CONTRAST_BANDS, "there are too few or too many bands"))
        return false;
    plan->band_count = (size_t)count;
    for (Py_ssize_t i = 0; i < count; i++)
        if (!read_band(PyTuple_GetItem(bands, i), bins, &plan->bands[i]))
            return false;
    return true;
}

bool read_descriptor(PyObject *settings, size_t bins, Buffers *buffers, Descriptor *plan) {
    int kind, takes_powers;
    PyObject *hertz_array, *bands;
    Rows hertz;
    if (!require(PyTuple_Check(settings), "descriptor is not a tuple") ||
        !PyArg_ParseTuple(settings, "ipOfO!", &kind, &takes_powers, &hertz_array, &plan->threshold,
                          &PyTuple_Type, &bands) ||
        !require(CENTROID <= kind && kind <= CONTRAST, "the descriptor is unknown") ||
        !require(kind != FLATNESS || plan->threshold >= FLT_MIN, "the floor is too small") ||
        !borrow_row(buffers, hertz_array, "hertz", &hertz) ||
        !require(hertz.width == bins, "hertz does not have a value for each bin"))
        return false;
    plan->hertz = malloc(bins * sizeof(float));
    if (!require_memory(plan->hertz))
        return false;
    memcpy(plan->hertz, hertz.data, bins * sizeof(float));
    plan->kind = (DescriptorKind)kind;
    plan->takes_powers = takes_powers;
    return kind != CONTRAST || read_bands(bands, bins, plan);
}
