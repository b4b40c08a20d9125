"""From folders, globs, lists and files to the recordings that they name."""

# pathlib would take most of the time on a million files.

import os
import re
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from audiofx.audio import AUDIO_EXTENSIONS
from audiofx.errors import InputError, warn
from audiofx.inputs.id_root import IdRoot
from audiofx.inputs.lists.kaldi import wav_scp_in
from audiofx.inputs.lists.reading import is_list, items_file, read_list
from audiofx.inputs.recording import Recording

RAW_EXTENSIONS = frozenset({".raw", ".pcm"})


def is_glob(text: str) -> bool:
    """Brackets are common in names, so alone they make a glob only if it matches."""
    if not re.search(r"[*?[]", text) or os.path.lexists(text):
        return False
    return bool(re.search(r"[*?]", text) or _matches(text)[1])


def is_one_file(text: str) -> bool:
    return not (os.path.isdir(text) or is_list(text) or is_glob(text))


class Finder:
    def __init__(
        self, output: Path, *, raw: bool, allow_commands: bool, id_root: IdRoot | None = None
    ) -> None:
        self.passed_over: Counter[str] = Counter()
        """How many entries of folders were left out, by reason."""
        self.lists: set[str] = set()
        """The real path of each list that was read."""
        self._output = str(output)
        self._extensions = RAW_EXTENSIONS if raw else AUDIO_EXTENSIONS
        self._allow_commands = allow_commands
        self._id_root = id_root
        self._visited: set[str] = set()

    def find(self, inputs: Sequence[str]) -> Iterator[Recording]:
        inputs = [self._kaldi_list_of(text) or text for text in inputs]
        folders = _names([text for text in inputs if os.path.isdir(text)])
        files = _names([text for text in inputs if is_one_file(text)])
        for text in inputs:
            if text in folders:
                root = os.path.realpath(text)
                prefix = f"{folders[text]}/" if len(folders) > 1 and not self._id_root else ""
                yield from self._below_id_root(self._walk(root, root, prefix), text)
            elif is_glob(text):
                yield from self._below_id_root(self._glob(text), str(_fixed_part(text)))
            elif is_list(text):
                yield from self._list(text)
            elif os.path.lexists(text) or _extension(text) in self._extensions:
                root = os.path.realpath(os.path.dirname(text))
                name = self._id_root.name_of(text) if self._id_root else files[text]
                yield Recording(name, os.path.join(root, os.path.basename(text)), root)
            else:
                raise InputError(f"{text} does not exist. Check the path.")

    def _kaldi_list_of(self, text: str) -> str | None:
        """Return the `wav.scp` of a Kaldi data folder, which has that and no audio files."""
        if not (os.path.isdir(text) and (wav_scp := wav_scp_in(text))):
            return None
        raw = self._extensions == RAW_EXTENSIONS
        scout = Finder(Path(self._output), raw=raw, allow_commands=False)
        root = os.path.realpath(text)
        return None if any(scout._walk(root, root, "")) else wav_scp

    def _below_id_root(self, found: Iterator[Recording], folder: str) -> Iterator[Recording]:
        """Under `--root`, rename recordings that are named by their path below `folder`."""
        for recording in found:
            if self._id_root:
                recording.id = self._id_root.name_of(os.path.join(folder, recording.id))
            yield recording

    def _walk(self, root: str, top: str, prefix: str) -> Iterator[Recording]:
        folders = deque([(top, prefix)])
        while folders:
            folder, prefix = folders.popleft()
            for entry in self._entries(folder, is_top=folder == top):
                if entry.name.startswith("."):
                    self.passed_over["hidden"] += 1
                elif not entry.is_symlink() and entry.is_dir():
                    folders.appendleft((entry.path, f"{prefix}{entry.name}/"))
                elif entry.is_symlink() and os.path.isdir(entry):
                    # Links come last, so a folder that has a real name is known by it.
                    folders.append((entry.path, f"{prefix}{entry.name}/"))
                elif _extension(entry.name) in self._extensions and (
                    entry.is_symlink() or entry.is_file()
                ):
                    yield Recording(prefix + entry.name, entry.path, root)
                else:
                    self.passed_over["not audio"] += 1

    def _entries(self, folder: str, is_top: bool) -> list[os.DirEntry[str]]:
        real = os.path.realpath(folder)
        if real == self._output and not is_top:
            return []
        if real in self._visited:
            self.passed_over["folders seen twice"] += 1
            return []
        self._visited.add(real)
        try:
            return sorted(os.scandir(folder), key=lambda entry: entry.name)
        except OSError as error:
            self.passed_over["unreadable folders"] += 1
            warn(f"Cannot read {folder}: {error.strerror}.")
            return []

    def _glob(self, text: str) -> Iterator[Recording]:
        root, matches = _matches(text)
        if not matches:
            raise InputError(f"Nothing matches {text}. Check the path.")
        for path in matches:
            name = path.relative_to(root).as_posix().removesuffix(".")
            if Path(self._output) in (path, *path.parents) and root in Path(self._output).parents:
                continue
            if "/." in f"/{name}":
                self.passed_over["hidden"] += 1
            elif path.is_dir():
                yield from self._walk(str(root), str(path), name and f"{name}/")
            elif _extension(name) in self._extensions or path.suffix == Path(text).suffix != "":
                yield Recording(name, str(path), str(root))
            else:
                self.passed_over["not audio"] += 1

    def _list(self, text: str) -> Iterator[Recording]:
        entries = list(read_list(text, self._allow_commands))
        roots = {root: root for root in (os.path.dirname(entry.source) for entry in entries)}
        unnamed = {os.path.dirname(entry.source) for entry in entries if entry.id is None}
        common = os.path.join(os.path.commonpath(unnamed), "") if unnamed else ""
        lists = (os.path.realpath(items_file(text)),)
        self.lists.update(lists)
        for source, item_id, selection, command, line, labels, _offset in entries:
            root = "" if command else roots[os.path.dirname(source)]
            if item_id is not None:
                name, listed = item_id, f"{text}, line {line}"
            elif self._id_root:
                name, listed = self._id_root.name_of(source), None
            else:
                name, listed = source.removeprefix(common).replace(os.sep, "/"), None
            yield Recording(name, source, root, selection, command, listed, lists, labels)


def _fixed_part(glob: str) -> Path:
    return next(filter(os.path.isdir, Path(glob).absolute().parents))


def _matches(glob: str) -> tuple[Path, list[Path]]:
    """The folder that a glob starts from, and what it finds there."""
    pattern, fixed = Path(glob).absolute(), _fixed_part(glob)
    root = fixed.resolve()
    rest = re.sub(r"\*\*(?=[^/])", "**/*", pattern.relative_to(fixed).as_posix())
    try:
        return root, sorted(root.glob(rest))
    except ValueError as error:
        raise InputError(f"{glob} does not exist, and is not a glob: {error}.") from error


def _names(paths: list[str]) -> dict[str, str]:
    """Each path's last part or, if those repeat, its path below what they all share."""
    full = {text: Path(os.path.abspath(text)) for text in paths}
    distinct = set(full.values())
    if len({path.name for path in distinct}) == len(distinct):
        return {text: path.name for text, path in full.items()}
    common = os.path.commonpath([path.parent for path in distinct])
    return {text: path.relative_to(common).as_posix() for text, path in full.items()}


def _extension(name: str) -> str:
    return os.path.splitext(name)[1].lower()
