import pytest
from click.testing import CliRunner

from audiofx.cli.main import cli
from tests.packages import use_site


@pytest.fixture(autouse=True)
def no_registered_stages(monkeypatch):
    """What a test registers ends with it."""
    monkeypatch.setattr("audiofx.stages.user.registry._registered", {})


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A folder for packages. Its parent is the current folder."""
    monkeypatch.chdir(tmp_path)
    return use_site(tmp_path / "site", monkeypatch)


@pytest.fixture
def audiofx():
    """Runs a command in this process. An unexpected exception fails the test."""

    def run(*arguments, status=0):
        result = CliRunner().invoke(cli, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == status, result.stderr
        return result

    return run
