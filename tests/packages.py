"""Installs packages of stages in a test's own folder, as pip would lay them out."""

import os
import shutil
import sys
import tomllib

from tests.support import ROOT

EXAMPLE = ROOT / "examples" / "own_stages"


def use_site(site, monkeypatch):
    """Put a new folder on the path of this process and of those that it starts. Returns it."""
    site.mkdir()
    monkeypatch.syspath_prepend(site)
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
    return site


def declare(site, package, stages):
    """Write the metadata of a package that offers `stages`, as `{kind: "module:Class"}`."""
    folder = site / f"{package.replace('-', '_')}-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {package}\nVersion: 1.0\n")
    lines = ["[audiofx.stages]", *(f"{kind} = {target}" for kind, target in stages.items())]
    (folder / "entry_points.txt").write_text("\n".join(lines))
    for target in stages.values():
        sys.modules.pop(target.partition(":")[0], None)  # An earlier test's may have its name.
    # Python's lists of a folder's files last until the folder's time changes.
    os.utime(site, (0, site.stat().st_mtime + len(os.listdir(site))))
    return folder


def install(source, site):
    """Install the modules and the entry points that `source`'s pyproject.toml names."""
    settings = tomllib.loads((source / "pyproject.toml").read_text())
    for module in settings["tool"]["setuptools"]["py-modules"]:
        shutil.copy(source / f"{module}.py", site)
    project = settings["project"]
    declare(site, project["name"], project["entry-points"]["audiofx.stages"])
