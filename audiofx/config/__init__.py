"""From YAML, a preset's name or a dict to a checked list of stages."""

from audiofx.config.checked import VERSION, Config
from audiofx.config.differences import differences
from audiofx.config.draft import Draft
from audiofx.config.presets import preset_path, presets
from audiofx.config.yaml_text import dump_yaml, parse_yaml, read_yaml

__all__ = [
    "VERSION",
    "Config",
    "Draft",
    "differences",
    "dump_yaml",
    "parse_yaml",
    "preset_path",
    "presets",
    "read_yaml",
]
