"""Whatever happens to the sources and the runs, nothing is lost and nothing is wrong."""

import shutil
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, precondition, rule

from audiofx.errors import InputError
from audiofx.storage import FeatureSet
from audiofx.storage.folder.manifest import entries_of, outputs_of, recording_of
from audiofx.storage.folder.records import read_records
from audiofx.storage.formats import read_array
from audiofx.storage.stores import store_at
from tests.corpus.conftest import Corpus

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="a crash reaches workers by fork"),
    pytest.mark.filterwarnings("ignore::audiofx.errors.AudioFxWarning"),
]

NAMES = st.sampled_from(["a.wav", "a.flac", "b.wav", "sub/a.wav"])
INPUTS = st.sampled_from(["folder", "folder", "list"])
SEGMENT = 0.1


class History(RuleBasedStateMachine):
    @initialize(format=st.sampled_from(["npy", "npy", "csv", "ark"]), segment=st.booleans())
    def begin(self, format, segment):
        self.top = Path(tempfile.mkdtemp())
        self.corpus = Corpus(self.top / "audio0", self.top / "out")
        self.corpus.add("a.wav", "b.wav", "sub/a.wav")
        self.format, self.segment = format, segment
        self.settings = {"output.format": format, "audio.segment": SEGMENT if segment else None}
        self.listed = ["a.wav", "b.wav"]
        self.foreign = {}
        self.changes = 0

    def teardown(self):
        if hasattr(self, "top"):
            shutil.rmtree(self.top)

    @rule(name=NAMES, seconds=st.sampled_from([0.1, 0.2, 0.3]))
    def add_or_edit(self, name, seconds):
        self.changes += 1
        self.corpus.add(name, seconds=seconds, take=self.changes)

    @rule(name=NAMES, other=NAMES)
    def move(self, name, other):
        with suppress(FileNotFoundError):
            (self.corpus.audio / name).replace(self.corpus.audio / other)

    @rule(name=NAMES, damage=st.sampled_from([None, b"", b"Not audio."]))
    def hide_or_damage(self, name, damage):
        with suppress(FileNotFoundError):
            path = self.corpus.audio / name
            path.replace(path.with_name(f".{path.name}"))
            if damage is not None:
                path.write_bytes(damage)

    @rule(name=NAMES)
    def bring_back(self, name):
        with suppress(FileNotFoundError):
            path = self.corpus.audio / name
            path.with_name(f".{path.name}").replace(path)

    @rule(how=st.sampled_from([shutil.move, shutil.copytree]))
    def move_or_copy_all(self, how):
        self.changes += 1
        self.corpus.audio = Path(how(self.corpus.audio, self.top / f"audio{self.changes}"))

    @rule(names=st.lists(NAMES, min_size=1, unique=True))
    def edit_the_list(self, names):
        self.listed = names

    @precondition(lambda self: self.format != "ark")
    @rule(item=st.sampled_from(["a", "b", "a/0", "b/800", "sub/a", "a.wav"]))
    def put_a_file_of_ones_own(self, item):
        path = self.corpus.out / f"{item}.{self.format}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            self.foreign[path] = f"The user's own {item}".encode()
            path.write_bytes(self.foreign[path])

    @rule(kind=INPUTS, prune=st.booleans(), force=st.booleans())
    def rerun(self, kind, prune, force):
        before, source = self.stored(), self.input(kind)
        with suppress(InputError):  # There may be no audio at all.
            summary = self.corpus.run(self.settings, source, prune=prune, force=force)
            self.check_nothing_is_lost(before, may_prune=prune, kind=kind)
            self.check_ok_items()
            for failure in summary.failures:
                if "not replaced" in failure["error"]:
                    assert any(str(path) in failure["error"] for path in self.foreign)

    @rule(kind=INPUTS, files=st.integers(1, 5))
    def crash(self, kind, files):
        before = self.stored()
        with suppress(InputError):
            self.corpus.crash(files, self.settings, self.input(kind))
        self.check_nothing_is_lost(before)

    @rule(kind=INPUTS)
    def interrupt(self, kind):
        def ctrl_c(progress):
            if progress.files:
                raise KeyboardInterrupt

        before = self.stored()
        with suppress(KeyboardInterrupt, InputError):
            self.corpus.run(self.settings, self.input(kind), watch=ctrl_c)
        self.check_nothing_is_lost(before)

    @invariant()
    def no_foreign_file_has_changed(self):
        for path, content in self.foreign.items():
            assert path.read_bytes() == content

    def input(self, kind):
        if kind == "folder":
            return self.corpus.audio
        return self.corpus.write_list("\n".join(self.listed), "list.txt")

    def stored(self):
        """By recording, a row and the values that are on disk, whatever their status."""
        found = {}
        for record in read_records(store_at(self.corpus.out)).values():
            for row in filter(outputs_of, entries_of(record)):
                values = read_array(self.corpus.out / row["file"], row.get("position"))
                found.setdefault(recording_of(row), []).append((row, np.array(values)))
        return found

    def check_nothing_is_lost(self, before, may_prune=False, kind=None):
        """Features go only if pruned, or for those of the same path or the same sound."""
        after = self.stored()
        for key, items in before.items():
            sources = {row["source"] for row, _ in items}
            if key not in after:
                is_gone = not all(Path(source).exists() for source in sources)
                assert may_prune and (is_gone or (kind == "list" and "lists" in items[0][0]))
            elif not sources & {row["source"] for row, _ in after[key]}:
                assert any(np.array_equal(old, new) for _, old in items for _, new in after[key])

    def check_ok_items(self):
        features = FeatureSet(self.corpus.out)
        for key in features:
            about = features.stored(key).metadata
            cut = {"audio.start": about["start"], "audio.duration": SEGMENT} if self.segment else {}
            fresh = self.corpus.pipeline(cut).run(about["source"])
            np.testing.assert_array_equal(features[key], fresh)


TestHistory = History.TestCase
TestHistory.settings = settings(max_examples=30, stateful_step_count=25)
