"""A config as it was written: `extends` and overrides apply here, before defaults are filled in."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any, Self

from pydantic import Field, field_validator

from audiofx.audio.options import AudioOptions
from audiofx.config.model import VERSION, Config
from audiofx.config.sources import find_config
from audiofx.config.wiring import wired
from audiofx.errors import UsageError, describe_exception, suggest
from audiofx.schema import Options, canonical
from audiofx.stages import STAGES, StageConfig
from audiofx.stages.keys import RESERVED_NAMES, StageKeys
from audiofx.stages.user.classes import UserStage
from audiofx.stages.user.config import UserStageConfig
from audiofx.stages.user.registry import find_user_stage
from audiofx.storage.options import OutputOptions
from audiofx.weights import is_local

MAX_STAGES = 256
MAX_EXTENDS = 16


class Document(Options):
    """An audiofx config."""

    version: int = VERSION
    """The format's version."""
    extends: str | None = None
    """A preset or a config to start from. Mappings merge by key, and these stages follow its."""
    set: dict[str, Any] = Field(default_factory=dict)
    """Changes the keys of the config that this one extends, as `--set` does: `{mel.n_mels: 64}`."""
    input: tuple[str, ...] = ()
    """Files, folders, globs or lists, relative to this file. The command line wins."""
    audio: Any = None
    stages: Any = None
    output: Any = None

    @field_validator("extends", mode="before")
    @classmethod
    def _path_as_text(cls, path: Any) -> Any:
        return os.fspath(path) if isinstance(path, PathLike) else path

    @field_validator("input", mode="before")
    @classmethod
    def _one_or_many(cls, inputs: Any) -> Any:
        many = inputs if isinstance(inputs, list | tuple) else [inputs]
        return [cls._path_as_text(path) for path in many]


@dataclass
class Section:
    """`audio`, `output` or one stage."""

    kind: str
    place: str
    keys: dict[str, Any] = field(default_factory=dict)
    user_class: type[UserStage] | None = None
    """Of a stage that is not built in."""

    @property
    def stage_keys(self) -> type[StageKeys] | None:
        """The class that checks its keys, if it is a stage."""
        stage = self.user_class or STAGES.get(self.kind)
        return stage.Keys if stage else None

    def update(self, keys: Any, folder: Path) -> None:
        if keys is None:
            return
        if not isinstance(keys, Mapping):
            raise UsageError(f"{self.place}: expected keys and values, not {keys!r:.60}.")
        stage = self.stage_keys
        path_key = stage.path_key() if stage else "path"
        respelled = [canonical(key) for key in keys]
        for key, value in zip(respelled, keys.values(), strict=True):
            if respelled.count(key) > 1:
                raise UsageError(f"{self.place}: the key '{key}' is given twice.")
            if stage and key not in stage.model_fields:
                self._refuse_misplaced(key, stage.model_fields)
            if key == path_key and value and isinstance(value, str | PathLike):
                value = os.fspath(value)
                value = _absolute(value, folder) if not stage or is_local(value) else value
            self.keys[key] = value

    def checked_stage(self) -> StageConfig:
        if not self.user_class:
            keys = STAGES[self.kind].Keys.parse(self.keys, self.place)
            return StageConfig(self.kind, keys, place=self.place)
        try:
            keys = self.user_class.Keys.parse(self.keys, self.place)
        except UsageError:
            raise
        except Exception as error:  # pydantic passes on most of what a validator raises.
            cause = describe_exception(error, self.user_class.__module__)
            raise UsageError(f"{self.place}: the check of its keys failed: {cause}") from error
        return UserStageConfig(self.kind, keys, place=self.place, user_class=self.user_class)

    def _refuse_misplaced(self, key: str, own: Iterable[str]) -> None:
        """Other libraries take the STFT's, the filterbank's and the rate's keys in one call."""
        sections: dict[str, type[Options]] = {kind: stage.Keys for kind, stage in STAGES.items()}
        sections["audio"] = AudioOptions
        owners = [name for name, options in sections.items() if key in options.model_fields]
        if len(owners) == 1:
            raise UsageError(
                f"{self.place}: unknown key '{key}', which belongs under '{owners[0]}'. "
                f"This stage takes: {', '.join(own)}."
            )


@dataclass
class Draft:
    label: str
    audio: Section
    output: Section
    stages: list[Section] = field(default_factory=list)
    input: tuple[str, ...] = ()

    @classmethod
    def load(cls, source: str | PathLike[str], folder: Path = Path(), depth: int = 0) -> Self:
        """Load a file, a preset, or a transformers model's extractor."""
        if not isinstance(source, str | PathLike):
            raise UsageError(
                f"Expected a preset's name or a path, not {source!r:.60}. Give a dict to from_dict."
            )
        found = find_config(os.fspath(source), folder, is_parent=depth > 0)
        return cls.of(found.data, found.label, found.folder, depth)

    @classmethod
    def of(cls, data: Any, label: str, folder: Path = Path(), depth: int = 0) -> Self:
        """`folder` is where the relative paths in `data` start."""
        version = data.get("version") if isinstance(data, Mapping) else None
        if isinstance(version, int) and version > VERSION:
            raise UsageError(
                f"{label} has version {version}, and this audiofx reads {VERSION}. Upgrade it."
            )
        document = Document.parse(data, label)
        if document.version != VERSION:
            raise UsageError(f"{label}: version is {document.version}, but should be {VERSION}.")
        if depth > MAX_EXTENDS:
            raise UsageError(f"{label}: extends leads back to itself.")
        draft = cls(label, Section("audio", ""), Section("output", ""))
        if document.extends:
            draft = cls.load(document.extends, folder, depth + 1)
            draft.label = label
        for section, keys in ((draft.audio, document.audio), (draft.output, document.output)):
            section.place = f"{label}, {section.kind}"
            section.update(keys, folder)
        draft.input = tuple(_absolute(path, folder) for path in document.input) or draft.input
        for number, entry in enumerate(_listed(document.stages, label), 1):
            draft._append(entry, f"{label}, stage {number}", folder)
        return draft.override(document.set, folder)

    def _append(self, entry: Any, place: str, folder: Path) -> None:
        if len(self.stages) >= MAX_STAGES:
            raise UsageError(f"{place}: a config may have {MAX_STAGES} stages at most.")
        entry = {entry: None} if isinstance(entry, str) else entry
        if not isinstance(entry, Mapping) or len(entry) != 1:
            raise UsageError(
                f"{place}: expected one stage, such as '- mel: {{n_mels: 80}}', not {entry!r:.60}. "
                "Each stage starts with a dash, and its keys are indented further than its kind."
            )
        ((typed, keys),) = entry.items()
        kind = canonical(typed)
        stage = Section(kind, f"{place} ({kind})")
        if kind not in STAGES:
            try:
                stage.user_class = find_user_stage(typed)
            except UsageError as error:
                raise UsageError(f"{place}: {error}") from error.__cause__
        stage.update(keys, folder)
        if canonical(stage.keys.get("name")) == "none":
            names = (f"{kind}_{n}" if n > 1 else kind for n in range(1, MAX_STAGES + 1))
            stage.keys["name"] = next(name for name in names if name not in self.sections)
        self.stages.append(stage)

    @property
    def sections(self) -> dict[str, Section]:
        """By canonical name."""
        stages = {canonical(stage.keys["name"]): stage for stage in self.stages}
        return {**stages, "audio": self.audio, "output": self.output}

    def override(self, overrides: Mapping[str, Any], folder: Path = Path()) -> Self:
        """Each key is `STAGE.KEY`, `audio.KEY` or `output.KEY`. Paths start in `folder`."""
        if not isinstance(overrides, Mapping):
            raise UsageError(f"overrides is {overrides!r:.60}. Write {{'mel.n_mels': 128}}.")
        for target, value in overrides.items():
            name, _, key = str(target).partition(".")
            if not key and isinstance(value, Mapping):  # written as `mel: {n_mels: 64}`
                self.override({f"{name}.{key}": item for key, item in value.items()}, folder)
                continue
            if not key:
                raise UsageError(f"Cannot set '{target}': write STAGE.KEY, such as mel.n_mels.")
            if not (section := self.sections.get(canonical(name))):
                hint = suggest(name, self.sections)
                raise UsageError(f"Cannot set {target}: {self.label} has no '{name}'. {hint}")
            key, _, inner = key.partition(".")
            if inner:
                outer = section.keys.get(canonical(key))
                value = {**(outer if isinstance(outer, Mapping) else {}), inner: value}
            section.update({key: value}, folder)
        return self

    def replace_weights(self, source: str) -> None:
        """Give every stage that loads weights this file instead."""
        loading = [stage for stage in self.stages if stage.keys.get("weights")]
        if len({str(stage.keys["weights"]) for stage in loading}) != 1:
            raise UsageError(
                f"--weights needs a config that loads one file, and {self.label} does not. "
                "Use --set STAGE.weights=FILE."
            )
        for stage in loading:
            stage.update({"weights": source}, Path())

    def checked(self) -> Config:
        if not self.stages:
            raise UsageError(f"{self.label} has no stages. List some under 'stages:'.")
        stages = [section.checked_stage() for section in self.stages]
        names: dict[str, str] = {}
        for stage in stages:
            if (name := canonical(stage.keys.name)) in names or name in RESERVED_NAMES:
                raise UsageError(f"{stage.place}: the name '{stage.keys.name}' is taken.")
            names[name] = stage.name
        output = OutputOptions.parse(self.output.keys, self.output.place)
        for wanted in output.stages:
            if canonical(wanted) not in names:
                hint = suggest(wanted, names.values())
                raise UsageError(f"{self.output.place}: there is no stage '{wanted}'. {hint}")
        chosen = tuple(dict.fromkeys(names[canonical(wanted)] for wanted in output.stages))
        return Config(
            input=self.input,
            audio=AudioOptions.parse(self.audio.keys, self.audio.place),
            stages=wired(stages),
            output=output.model_copy(update={"stages": chosen}),
        )


def _listed(stages: Any, label: str) -> Sequence[Any]:
    if isinstance(stages, Mapping):  # written without dashes
        return [{kind: keys} for kind, keys in stages.items()]
    if stages is not None and not isinstance(stages, list | tuple):
        raise UsageError(f"{label}: stages should be a list, not {stages!r:.60}.")
    return stages or []


def _absolute(path: str, folder: Path) -> str:
    """Keeps a trailing slash, which says that an output is a folder."""
    if path == "-":
        return path
    whole = os.path.abspath(folder / os.path.expanduser(path))
    return whole + os.sep * (path.endswith(("/", os.sep)) and not whole.endswith(os.sep))
