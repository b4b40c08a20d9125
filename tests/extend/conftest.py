import pytest


@pytest.fixture(autouse=True)
def no_registered_stages(monkeypatch):
    """What a test registers ends with it."""
    monkeypatch.setattr("audiofx.stages.registry._registered", {})
