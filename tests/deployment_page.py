"""The examples of docs/deployment.md."""

import re
import shlex

from click.testing import CliRunner

from audiofx.cli.main import cli
from tests.support import ROOT

PAGE = (ROOT / "docs" / "deployment.md").read_text("utf-8")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", PAGE, re.DOTALL | re.MULTILINE)


def run_commands(block):
    for line in block.splitlines():
        result = CliRunner().invoke(cli, shlex.split(line.removeprefix("audiofx ")))
        assert result.exit_code == 0, result.output
