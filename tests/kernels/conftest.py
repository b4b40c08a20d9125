"""These tests need no reference library, so they also run under sanitizers and emulators."""

import os

import numpy as np
import pytest

from audiofx.kernels.choice import available_kernels

INSTRUCTION_SETS = available_kernels()[1:]


def pytest_report_header():
    return f"kernels: {', '.join(available_kernels())}"


def pytest_configure():
    # Otherwise a build that failed would only skip these tests.
    if os.environ.get("AUDIOFX_REQUIRE_KERNELS") and not INSTRUCTION_SETS:
        pytest.exit("AUDIOFX_REQUIRE_KERNELS is set, but the kernels were not built.", 1)


@pytest.fixture(scope="module", params=INSTRUCTION_SETS)
def compiled_kernels(request):
    return request.param


@pytest.fixture(scope="session")
def strided():
    """Copy an array into one with other strides, whose memory ends where its last row does."""

    def strided(array, gap, backwards):
        *leading, width = array.shape
        rows = int(np.prod(leading))
        memory = np.full(max(0, rows * (width + gap) - gap), np.nan, array.dtype)
        strides = np.empty((*leading, width + gap), array.dtype).strides
        copy = np.lib.stride_tricks.as_strided(memory, array.shape, strides)
        copy = copy[::-1] if backwards else copy
        copy[...] = array
        return copy

    return strided
