"""`audiofx run`."""

from audiofx.cli.run import command

__all__ = ["command"]
