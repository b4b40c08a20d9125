"""`audiofx presets`."""

import click

from audiofx.cli.display import print_json, print_table
from audiofx.cli.options import complete_config, json_option


@click.command(epilog="Example: audiofx presets kaldi-fbank > my-fbank.yaml")
@click.argument("name", required=False, shell_complete=complete_config)
@click.option("--schema", is_flag=True, help="Print the JSON Schema of a config, for editors.")
@json_option
def command(name: str | None, schema: bool, as_json: bool) -> None:
    """List the presets, or print one as YAML to edit."""
    from audiofx.config import preset_path, presets, read_yaml
    from audiofx.config.json_schema import json_schema
    from audiofx.stages.registry import usable_user_stages

    if schema:
        print_json(json_schema(usable_user_stages()))
    elif name and as_json:
        print_json(read_yaml(preset_path(name)))
    elif name:
        click.echo(preset_path(name).read_text("utf-8"), nl=False)
    else:
        first_lines = {n: path.read_text("utf-8").split("\n")[0] for n, path in presets().items()}
        summaries = {n: line.removeprefix("# ") for n, line in first_lines.items()}
        print_json(summaries) if as_json else print_table(summaries.items())
