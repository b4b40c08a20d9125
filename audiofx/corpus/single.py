"""One input to one file, or to a pipe."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import numpy as np

from audiofx.audio import Audio, open_audio
from audiofx.corpus.items import describe_outputs, describe_run, extract_item
from audiofx.corpus.progress import Progress, Watcher
from audiofx.errors import UsageError
from audiofx.pipeline import Pipeline
from audiofx.running.chain import extract
from audiofx.spec import Block
from audiofx.storage.atomic import check_writable, writing
from audiofx.storage.collect import Tensor, narrowed, stored_dtype
from audiofx.storage.formats import Csv
from audiofx.storage.metadata import Metadata, read_metadata
from audiofx.storage.options import OutputOptions
from audiofx.storage.spool import spools_in
from audiofx.storage.stored import sidecar_of
from audiofx.storage.writers import companions_of, write_item, write_with_sidecars


def write_file(
    pipeline: Pipeline, source: str, output: OutputOptions, threads: int, watch: Watcher
) -> dict[Path, Metadata]:
    """Write `output.path` or, for several outputs, `<name>.<stage>.<extension>` for each."""
    path, names = Path(str(output.path)), pipeline.config.output_names
    paths = {
        name: path.with_suffix(f".{name}{path.suffix}") if len(names) > 1 else path
        for name in names
    }
    for target in paths.values():
        _refuse_overwriting(source, target, output.format)
    origin = source if source == "-" else str(Path(source).absolute())
    beside = next(filter(os.path.isdir, path.absolute().parents))
    with spools_in(beside), open_audio(source, pipeline.config.audio, threads) as audio:
        shared = describe_outputs(pipeline, output, audio.sample_rate)
        absolute = output.model_copy(update={"path": str(path.absolute())})
        run = describe_run(pipeline, [origin], absolute) | {"source": origin}
        check_writable(path)
        about, outputs = extract_item(pipeline, audio, output, threads, _follow(audio, watch))
        files = {
            paths[name]: (tensor, {**run, **about, "stage": name, **own, **shared[name]})
            for name, (tensor, own) in outputs.items()
        }
        write_with_sidecars(files, output.format, stem_of(source))
    return {path: metadata for path, (_, metadata) in files.items()}


def write_pipe(
    pipeline: Pipeline, source: str, pipe: BinaryIO, bare: bool, threads: int, watch: Watcher
) -> None:
    """Write each row as it comes, as `bare` values or CSV. Other formats wait for the end."""
    output = pipeline.config.output
    if len(pipeline.config.output_names) > 1:
        raise UsageError("Only one output fits in a pipe. Name one in output.stages, or give -o.")
    with open_audio(source, pipeline.config.audio, threads) as audio:
        (about,) = describe_outputs(pipeline, output, audio.sample_rate).values()
        by_row = output.layout == "time-first" and not about["channel_axis"]
        if bare and not by_row:
            raise UsageError(
                "Bare rows cannot show --layout feature-first or --channels each. Add --format npy."
            )
        progress = _follow(audio, watch)
        if bare or (by_row and output.format == "csv"):
            sink = _row_sink(pipeline, audio, pipe, bare)
            extract(pipeline.plan(audio.sample_rate), audio, sink, threads, progress)
            return
        ((tensor, _),) = extract_item(pipeline, audio, output, threads, progress)[1].values()
    with writing("stdout"):
        write_item(pipe, output.format, stem_of(source), tensor)
        pipe.flush()


def stem_of(source: str) -> str:
    return "stdin" if source == "-" else Path(source).stem


def _row_sink(
    pipeline: Pipeline, audio: Audio, pipe: BinaryIO, bare: bool
) -> Callable[[str, int, Block], None]:
    (spec,) = pipeline.plan(audio.sample_rate).outputs.values()
    dtype = stored_dtype(spec, pipeline.config.output)

    def sink(name: str, channel: int, block: Block) -> None:
        rows = np.ascontiguousarray(narrowed(block, dtype, audio.name))
        with writing("stdout"):
            if bare:
                pipe.write(rows.data)
            else:
                Csv(pipe).add(name, Tensor.of(rows.reshape(-1, spec.row_size)))
            pipe.flush()

    return sink


def _follow(audio: Audio, watch: Watcher) -> Callable[[int], None]:
    state = Progress(total_files=1, total_weight=audio.expected_samples or 0)

    def advance(samples: int) -> None:
        state.weight += samples
        state.seconds += samples / audio.sample_rate
        watch(state)

    return advance


def _refuse_overwriting(source: str, target: Path, format: str) -> None:
    """The user named `target`, but not its companions: wav.ark must not cost them a wav.scp."""
    for path in filter(os.path.exists, [target, *companions_of(target, format)]):
        if is_source(path, source):
            raise UsageError(f"{path} is the input. Give -o another name.")
        if path != target and not read_metadata(sidecar_of(target)):
            raise UsageError(
                f"{target} would also replace {path}, which audiofx did not write. "
                "Give -o another name, or remove that file."
            )


def is_source(path: Path, source: str) -> bool:
    """Whether `path` is the input under any name, or the file that stdin is redirected from."""
    try:
        status = os.fstat(sys.stdin.fileno()) if source == "-" else os.stat(source)
    except (OSError, ValueError, AttributeError):  # Opening the input reports what is wrong.
        return False
    return os.path.samestat(path.stat(), status)
