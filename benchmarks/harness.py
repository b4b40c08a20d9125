"""Timing. Contenders take turns within one run, and each one's best round counts."""

import compileall
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np
import psutil
import soundfile

import audiofx.cli
from audiofx import Pipeline

RATE = 16000
AUDIOFX = str(Path(sys.executable).with_name("audiofx"))


def speech_folder() -> Path:
    if not (data := os.environ.get("AUDIOFX_TEST_DATA")):
        sys.exit("Set AUDIOFX_TEST_DATA to a folder with speech/<speaker>/*.flac at 16 kHz.")
    return Path(data).resolve() / "speech"


@cache
def speech(seconds: float) -> np.ndarray:
    files = sorted(speech_folder().rglob("*.flac"))
    joined = np.concatenate([soundfile.read(file, dtype="float32")[0] for file in files])
    return np.resize(joined, round(seconds * RATE))


def on_numpy(pipeline: Pipeline) -> Pipeline:
    """Return a copy that runs NumPy's kernels at RATE."""
    copy = Pipeline(pipeline.config)
    plan = copy.plan(RATE)
    plan.groups = plan.numpy_groups
    return copy


def agree(title: str, results: Mapping[str, Any], share: float) -> None:
    """Stop unless every result is the first one's, to a share of its peak."""
    expected, *_ = results.values()
    for name, result in results.items():
        error = np.abs(np.asarray(result) - expected).max() / np.abs(expected).max()
        if np.shape(result) != np.shape(expected) or not error <= share:
            sys.exit(f"{title}: {name} differs by {error:.2g} of the peak")


def alike(title: str, results: Mapping[str, Any], cosine: float) -> None:
    """Stop unless two embeddings point the same way."""
    ours, theirs = (result / np.linalg.norm(result) for result in results.values())
    if not ours @ theirs >= cosine:
        sys.exit(f"{title}: the embeddings' cosine is {ours @ theirs:.2f}")


def race(
    contenders: Mapping[str, Callable[[], Any]], rounds: int = 9, calls: int = 1
) -> dict[str, float]:
    """Seconds a call."""
    best = dict.fromkeys(contenders, np.inf)
    for _ in range(rounds):
        for name, run in contenders.items():
            time.sleep(0.05)  # the last contender's threads may still be spinning
            start = time.perf_counter()
            for _ in range(calls):
                run()
            best[name] = min(best[name], (time.perf_counter() - start) / calls)
    return best


class Usage(NamedTuple):
    seconds: float
    driver_mb: float
    """The first process's peak resident memory."""
    total_mb: float
    """The peak of all its processes together, with shared pages counted once."""


def process(*command: object, watch: Literal["driver", "all"] | None = None) -> Usage:
    """Run a whole process. Watching the memory of `all` slows it, so time it in another run."""
    with tempfile.TemporaryFile() as log:
        start, driver, total = time.perf_counter(), 0, 0
        child = subprocess.Popen(list(map(str, command)), stdout=log, stderr=subprocess.STDOUT)
        while watch and child.poll() is None:
            try:
                status = Path(f"/proc/{child.pid}/status").read_text()
                driver = max(driver, int(status.split("VmHWM:")[1].split()[0]) * 1024)
                if watch == "all":
                    family = [first := psutil.Process(child.pid), *first.children(recursive=True)]
                    total = max(total, sum(member.memory_full_info().pss for member in family))
            except (psutil.Error, OSError, IndexError):  # it ended meanwhile
                pass
            time.sleep(0.05)
        if child.wait():
            log.seek(0)
            sys.exit(f"{command} failed:\n{log.read().decode()}")
    return Usage(time.perf_counter() - start, driver / 1e6, total / 1e6)


def compile_bytecode() -> None:
    """Compile audiofx, as pip has compiled the peers. It leaves an editable install as source."""
    for package in (audiofx, audiofx.cli):
        compileall.compile_dir(package.__path__[0], quiet=1)


def peer(script: str, *arguments: object) -> list[object]:
    return [sys.executable, Path(__file__).with_name("peers") / f"{script}.py", *arguments]


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Markdown, a row at a time."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def cells(seconds: Mapping[str, float], names: Sequence[str], unit: float = 1e-3) -> list[str]:
    """Each time, and for a peer how many times audiofx's it is."""

    def cell(name: str) -> str:
        if name not in seconds:
            return "-"
        ratio = f" ({seconds[name] / seconds['audiofx']:.2f}x)" * (name != "audiofx")
        value = seconds[name] / unit
        return (f"{value:.0f}" if value >= 100 else f"{value:.3g}") + ratio

    return [cell(name) for name in names]
