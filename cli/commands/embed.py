"""`audiofx embed`."""

from typing import TYPE_CHECKING, Any

import click

from audiofx.cli.options import (
    config_options,
    extraction_options,
    inputs_argument,
    load_pipeline,
    preset_option,
)
from audiofx.errors import UsageError

if TYPE_CHECKING:
    from audiofx.pipeline import Pipeline


@click.command(epilog="Example: audiofx embed recordings/ -o speakers/")
@inputs_argument
@preset_option
@click.option("--sequence", is_flag=True, help="One embedding a window, not one a file.")
@extraction_options
@config_options
def command(inputs: tuple[str, ...], preset: str, sequence: bool, **options: Any) -> None:
    """Speaker embedding from a trained LSTM: [256]."""
    from audiofx.cli.extraction import extract

    pipeline = load_pipeline(preset, options)
    if sequence:
        options["settings"] += (f"output.stages='{_before_pooling(pipeline)}'",)
        pipeline = load_pipeline(preset, options)
    extract(pipeline, inputs, "embed", options)


def _before_pooling(pipeline: "Pipeline") -> str:
    """Return the name of the last stage whose result still has a time axis."""
    if not (rate := pipeline.config.audio.target_rate):
        raise UsageError("--sequence needs a sample rate, in the config or by --sample-rate.")
    return [stage.name for stage in pipeline.plan(rate).stages if stage.spec.timed][-1]
