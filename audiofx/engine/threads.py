"""The threads of one call, which take BLAS's place while they run."""

import os
import threading
from collections.abc import Iterator
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

from audiofx.errors import UsageError

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

MAX_THREADS = 256
BLAS_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Workers(NamedTuple):
    pool: Executor
    threads: int


@contextmanager
def started_workers(threads: int) -> Iterator[Workers]:
    if not isinstance(threads, Integral) or not 1 <= threads <= MAX_THREADS:
        raise UsageError(f"threads is {threads!r}, but should be from 1 to {MAX_THREADS}.")
    pool = ThreadPoolExecutor(threads)
    # The command has set this before NumPy loaded, and finding BLAS takes as long as a short file.
    is_limited = all(os.environ.get(name) == "1" for name in BLAS_THREAD_VARIABLES)
    with nullcontext() if is_limited else _BLAS.on_one_thread():
        try:
            yield Workers(pool, threads)
        finally:
            pool.shutdown(cancel_futures=True)


class _Blas:
    """Its thread count is the whole process's, so the last call to leave restores it."""

    def __init__(self) -> None:
        self._lock, self._limit, self._calls = threading.Lock(), ExitStack(), 0

    @cached_property
    def _controller(self) -> "ThreadpoolController":
        from threadpoolctl import ThreadpoolController

        return ThreadpoolController()

    @contextmanager
    def on_one_thread(self) -> Iterator[None]:
        with self._lock:
            if not self._calls:
                self._limit.enter_context(self._controller.limit(limits=1))
            self._calls += 1
        try:
            yield
        finally:
            with self._lock:
                self._calls -= 1
                if not self._calls:
                    self._limit.close()


_BLAS = _Blas()
