"""What a single file and an item of a folder have in common."""

from collections.abc import Callable
from typing import Any

from audiofx.audio import Audio
from audiofx.pipeline import Pipeline
from audiofx.storage.collect import Collector, Tensor
from audiofx.storage.metadata import VERSION, Metadata, describe_output, describe_timing
from audiofx.storage.options import OutputOptions
from audiofx.version import __version__


def describe_run(pipeline: Pipeline, inputs: list[str], output: OutputOptions) -> Metadata:
    """How features were made: the first keys of a sidecar, and of a folder's header."""
    config: dict[str, Any] = pipeline.to_dict()
    config["input"] = inputs
    config["output"] = config["output"] | {"path": output.path, "format": output.format}
    return {
        "version": VERSION,
        "audiofx": __version__,
        "config": config,
        "weights": pipeline.fetch(),
        "untrained": pipeline.untrained,
    }


def describe_outputs(pipeline: Pipeline, output: OutputOptions, sample_rate: int) -> Metadata:
    """By stage. Refuses outputs that cannot be stored as `output` asks."""
    channel_axis = pipeline.config.audio.channels == "each"
    specs = pipeline.plan(sample_rate).outputs
    return {name: describe_output(spec, output, channel_axis) for name, spec in specs.items()}


def channel_count(pipeline: Pipeline, audio: Audio) -> int | None:
    """The length of the channel axis, if there is one."""
    return audio.channels if pipeline.config.audio.channels == "each" else None


def extract_item(
    pipeline: Pipeline, audio: Audio, threads: int, progress: Callable[[int], None]
) -> tuple[Metadata, dict[str, tuple[Tensor, Metadata]]]:
    """Facts about the audio and, by stage, the features with facts about them."""
    specs = pipeline.plan(audio.sample_rate).outputs
    collector = Collector(specs, pipeline.config.output, audio.name)
    extraction = pipeline.extract(audio, collector, threads=threads, progress=progress)
    about = {
        "sample_rate": audio.sample_rate,
        "start": audio.start,
        "samples": extraction.samples,
        "duration": extraction.samples / audio.sample_rate,
    }
    outputs = {}
    for name in pipeline.output_names:
        tensor = collector.tensor(name, channel_count(pipeline, audio))
        timing = describe_timing(extraction.timings[name])
        outputs[name] = tensor, {"shape": list(tensor.shape), **timing}
    return about, outputs
