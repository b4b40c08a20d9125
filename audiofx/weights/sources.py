"""Where weights come from: a path, a model hub, or the published encoder's name."""

from pathlib import Path

from audiofx.errors import InputError, UsageError, import_extra
from audiofx.weights import ge2e
from audiofx.weights.files import read_weights
from audiofx.weights.tensors import Weights

HUB = "hf://"


def is_local(source: str) -> bool:
    """Whether the source is a path, which a config resolves against its own folder."""
    return source != ge2e.NAME and "://" not in source


def load_weights(source: str) -> Weights:
    """Read a local file, `hf://owner/repo/file` or `ge2e`, fetching it if need be."""
    if is_local(source):
        return read_weights(Path(source).expanduser(), source)
    if source == ge2e.NAME:
        return ge2e.load()
    return read_weights(_from_hub(source), source)


def _from_hub(source: str) -> Path:
    parts = source.removeprefix(HUB).split("/", 2)
    if not source.startswith(HUB) or len(parts) < 3 or not all(parts):
        raise UsageError(
            f"Cannot fetch {source}. Weights are a local path, {ge2e.NAME}, "
            f"or {HUB}owner/repo/file (owner/repo@revision pins a version)."
        )
    owner, versioned_repo, file = parts
    repo, _, revision = versioned_repo.partition("@")
    hub = import_extra("huggingface_hub", "hub")
    try:
        return Path(hub.hf_hub_download(f"{owner}/{repo}", file, revision=revision or None))
    except Exception as error:  # The client's errors share no base class.
        raise InputError(
            f"Cannot fetch {source}: {' '.join(str(error).split())} "
            "Check the name, or download the file and give its path."
        ) from error
