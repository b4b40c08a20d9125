"""Runs the stateless steps of one call on a pool of threads, with BLAS held to one thread."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from contextvars import copy_context
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple

from audiofx.errors import UsageError
from audiofx.spec import Block
from audiofx.streams.steps import Stream

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

MAX_THREADS = 256
BLAS_THREAD_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


class Workers(NamedTuple):
    """A pool of threads, and its size."""

    pool: Executor
    threads: int


class Functions(Stream):
    """A series of stateless steps. A block goes through all of them while it is in the cache."""

    def __init__(self, first: Callable[[Block], Block], workers: Workers | None) -> None:
        self._functions, self._workers = [first], workers

    def append(self, function: Callable[[Block], Block]) -> None:
        self._functions.append(function)

    def feed(self, blocks: Iterable[Block], final: bool) -> Iterator[Block]:
        if self._workers:
            return self._on_threads(blocks, self._workers)
        return map(self._apply, blocks)

    def _apply(self, block: Block) -> Block:
        for function in self._functions:
            block = function(block)
        return block

    def _on_threads(self, blocks: Iterable[Block], workers: Workers) -> Iterator[Block]:
        """Yield the results in order, with at most two blocks a thread under way."""
        running: deque[Future[Block]] = deque()
        for block in blocks:
            running.append(workers.pool.submit(copy_context().run, self._apply, block))
            if len(running) > 2 * workers.threads:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()


@contextmanager
def started_workers(threads: int) -> Iterator[Workers]:
    """Start a pool of threads for the `with` block, and hold BLAS to one thread meanwhile."""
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
    """Holds BLAS to one thread while any call needs that.

    Its thread count belongs to the whole process, so the last call to leave restores it.
    """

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
