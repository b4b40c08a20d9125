"""A look at the headers of a few recordings, before any work is done."""

import os
from contextlib import closing, suppress
from dataclasses import dataclass, field
from math import ceil, prod

from audiofx.audio import Audio
from audiofx.corpus.workers.job import Batch, by_source, open_spans, weight_of
from audiofx.errors import collected_warnings
from audiofx.pipeline import Pipeline
from audiofx.spec import Spec
from audiofx.storage.collect import stored_dtype, stored_shape
from audiofx.storage.formats.wav import SAMPLE_BYTES
from audiofx.storage.options import OutputOptions

SAMPLED_FILES = 64
CSV_BYTES_A_VALUE = 12
FLAC_SHARE = 0.6
"""Of the size of a WAV file, for ordinary speech and music."""


@dataclass
class Survey:
    rates: dict[int, str] = field(default_factory=dict)
    """A source that has each rate."""
    estimated_bytes: int | None = None


def survey(pipeline: Pipeline, todo: Batch) -> Survey:
    """Open sources spread over `todo`, and more of them if none of those opens."""
    groups = list(by_source(todo))
    stride = max(1, ceil(len(groups) / SAMPLED_FILES))
    found, size, weight = Survey(), 0.0, 0.0
    for offset in range(stride):
        for group in groups[offset::stride]:
            if group[0].command and found.rates:
                continue
            if not (group[0].command or os.path.isfile(group[0].source)):
                continue  # A pipe can be read only once.
            # The workers report what is wrong with a file.
            with (
                suppress(Exception),
                collected_warnings(),
                closing(open_spans(group[:1], pipeline.config.audio)) as pieces,
            ):
                _, audio = next(pieces)
                found.rates.setdefault(audio.sample_rate, group[0].source)
                if estimate := estimate_bytes(pipeline, audio, pipeline.config.output):
                    size += len(group) * estimate
                    weight += weight_of(group)
        if found.rates:
            break
    if weight or not groups:
        found.estimated_bytes = round(size * sum(map(weight_of, groups)) / (weight or 1))
    return found


def estimate_bytes(pipeline: Pipeline, audio: Audio, output: OutputOptions) -> int | None:
    """The size of the stored features, if the header tells the length."""
    if not (samples := audio.expected_samples):
        return None
    options = pipeline.config.audio
    items = 1
    if options.segment:
        after_first = max(0, samples / audio.sample_rate - options.segment)
        items += ceil(after_first / (options.segment_hop or options.segment))
        samples = round(options.segment * audio.sample_rate)
    plan, total = pipeline.plan(audio.sample_rate), 0.0
    for name, spec in plan.outputs.items():
        shape = stored_shape(spec, output, plan.rows(name, samples), audio.channels)
        total += prod(shape) * _bytes_a_value(spec, output)
    return round(items * total)


def _bytes_a_value(spec: Spec, output: OutputOptions) -> float:
    match output.format:
        case "csv":
            return CSV_BYTES_A_VALUE
        case "wav":
            return SAMPLE_BYTES[output.subtype]
        case "flac":
            return FLAC_SHARE * SAMPLE_BYTES[output.subtype]
    return stored_dtype(spec, output).itemsize
