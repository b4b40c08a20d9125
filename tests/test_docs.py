"""Each page's examples run as typed, and the generated pages are current."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from audiofx import Pipeline
from audiofx.config import parse_yaml
from scripts.make_reference import pages
from tests.packages import EXAMPLE, install, use_site
from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SET_UP = re.compile(r"^(make|pip|python3 -m venv|\. \.venv)\b.*", re.MULTILINE)
"""The lines that .ci/run tests."""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def having(*languages):
    found = [page for page in PAGES if any(blocks(page, language) for language in languages)]
    return pytest.mark.parametrize("page", found, ids=lambda page: page.stem)


@pytest.fixture
def example_package(tmp_path, monkeypatch):
    """Stands in for the line of docs/extending.md that installs it."""
    install(EXAMPLE, use_site(tmp_path / "site", monkeypatch))


@having("sh", "python")
def test_examples_run(page, tmp_path, example_package):
    for name in ("samples", "configs", "examples"):
        (tmp_path / name).symlink_to(ROOT / name)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    shell = SET_UP.sub("", "\n".join(blocks(page, "sh")))
    python = "\n".join(blocks(page, "python"))
    for command in (["bash", "-eo", "pipefail", "-c", shell], [sys.executable, "-c", python]):
        environment = {**os.environ, "PATH": path}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True)
        assert done.returncode == 0, done.stderr.decode()


@having("yaml")
def test_configs_load(page, example_package):
    for block in blocks(page, "yaml"):
        assert Pipeline.from_dict(parse_yaml(block, page.name)).config.stages


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_generated_pages_are_current():
    for path, text in pages().items():
        assert path.read_text("utf-8") == text, "run `make docs`"
