"""Settings of the whole process, which suit a command and would not suit a library."""

import atexit
import gc
import io
import os
import sys

_USUAL_GC_THRESHOLD = gc.get_threshold()[0]


def before_imports() -> None:
    """Set up the process for a quick start. Call it before NumPy and pydantic are imported."""
    # audiofx spreads its own work, by --jobs and --threads. BLAS reads these as NumPy loads.
    for library in ("OMP_NUM", "OPENBLAS_NUM", "MKL_NUM", "VECLIB_MAXIMUM"):
        os.environ[f"{library}_THREADS"] = "1"
    # Looking for plugins reads the metadata of every installed package.
    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "1"
    # A name that the console's code page lacks must not end the command. stderr does this already.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    # Imports make many objects and no garbage. Looking for some, then and at exit, would take a
    # fifth of a short command's time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)


def before_long_work() -> None:
    """Restore the usual garbage collection, if `before_imports` suspended it."""
    if gc.get_threshold()[0] != _USUAL_GC_THRESHOLD:
        gc.freeze()
        gc.set_threshold(_USUAL_GC_THRESHOLD)
