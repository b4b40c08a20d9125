"""Workers of a Dask cluster, which share a file system with the driver."""

import logging
import os
from collections import deque
from contextlib import ExitStack, suppress
from typing import Any

from threadpoolctl import threadpool_limits

from audiofx.corpus.job import Batch, Job, Report
from audiofx.corpus.workers import TICK_SECONDS, Death, Events
from audiofx.errors import OutputError, UsageError, import_extra, warn
from audiofx.storage.manifest import WORK

distributed: Any = import_extra("distributed", "cluster")

CONNECT_SECONDS = 10
BATCHES_A_THREAD = 2


class _Delivery(distributed.WorkerPlugin):  # type: ignore[misc]
    """Brings the job and its weights to each worker once, also to those that join later."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def setup(self, worker: Any) -> None:
        # Dask's nanny does this too. Without it, the BLAS threads of a machine's workers compete.
        threadpool_limits(1)


def run_on_cluster(job: Job, queue: deque[Batch], address: str, processes: int) -> Events:
    name = _key()
    running: dict[Any, Batch] = {}
    with ExitStack() as resources:
        client = _connect(address, processes, resources)
        try:
            if not client.nthreads():
                warn(f"Waiting for a worker to join {address}.")
            client.register_plugin(_Delivery(job), name=name)
            resources.callback(_withdraw, client, name)
            while queue or running:
                room = BATCHES_A_THREAD * max(1, sum(client.nthreads().values()))
                while queue and len(running) < room:
                    batch = queue.popleft()
                    running[client.submit(_Call(name, batch), key=_key(), pure=False)] = batch
                with suppress(TimeoutError):
                    distributed.wait(list(running), TICK_SECONDS, "FIRST_COMPLETED")
                yield Report()
                for future in [future for future in running if future.done()]:
                    yield from _outcome(future, running.pop(future))
        except Exception as error:
            raise OutputError(
                f"The cluster at {address} failed: {error!r}. Check that the scheduler and the "
                "workers have this version of audiofx, then rerun to go on."
            ) from error


def _key() -> str:
    return f"audiofx-{os.urandom(8).hex()}"


def _connect(address: str, processes: int, resources: ExitStack) -> Any:
    if address == "local":
        cluster = distributed.LocalCluster(
            n_workers=processes,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0", "dashboard": False},
            # Ctrl-C is the driver's to handle.
            preload=["import signal\nsignal.signal(signal.SIGINT, lambda *_: None)"],
            silence_logs=logging.CRITICAL,
        )
        address = resources.enter_context(cluster).scheduler_address
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS)
    except (OSError, ValueError) as error:
        raise UsageError(
            f"Cannot reach a Dask scheduler at {address}: {error}. Give the address that "
            "`dask scheduler` prints, or --scheduler local."
        ) from error
    resources.callback(client.close)
    return client


def _withdraw(client: Any, name: str) -> None:
    if client.status == "running":
        client.unregister_worker_plugin(name)


def _outcome(future: Any, batch: Batch) -> list[Report | Death]:
    try:
        return list(future.result())
    except distributed.KilledWorker:
        return [Death(batch, "on several workers")]


class _Call:
    """A task. As an argument, its batch would be searched for further tasks."""

    def __init__(self, name: str, batch: Batch) -> None:
        self._name, self._batch = name, batch

    def __call__(self) -> list[Report]:
        worker = distributed.get_worker()
        job: Job = worker.plugins[self._name].job
        if not (job.folder / WORK).is_dir():
            text = f"The worker at {worker.address} cannot see {job.folder}."
            return [Report(stop=UsageError(f"{text} Use a file system that all machines share."))]
        reports: list[Report] = []

        def collect(report: Report) -> None:
            # Dask cannot stop a running task, so the task looks whether its run is over.
            if self._name not in worker.plugins:
                raise OutputError("The run has ended.")
            reports.append(report)

        job.run(self._batch, collect)
        return reports
