"""The ways to write a guess's spectrogram as stages. They differ at the clip's ends."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any, NamedTuple

from audiofx.match.recipe import Entry, Recipe
from audiofx.match.search.guess import Bands, Framing, Guess
from audiofx.stages.spectral.fourier import Stft

PAD_MODES = ("reflect", "constant", "edge", "symmetric", "wrap")


class Counts(NamedTuple):
    samples: int
    rows: int
    unpadded_rows: int
    """Without a run of equal ones at the end."""


class Layout(NamedTuple):
    """Where the frames lie."""

    keys: dict[str, Any]
    """Of the `stft` stage."""
    pads: tuple[int, int] | None = None
    """Of a `pad` stage before it."""
    length: int | None = None
    """The samples are first padded to this many."""


def is_like_kaldi(guess: Guess) -> bool:
    kaldi_scale = guess.bands is not None and guess.bands.scale == "kaldi"
    return kaldi_scale or guess.framing.remove_dc_offset or guess.framing.window == "povey"


def is_like_librosa(guess: Guess) -> bool:
    slaney = guess.bands is None or guess.bands.scale == guess.bands.norm == "slaney"
    return slaney and not is_like_kaldi(guess)


def spectrograms(windows: list[Guess], counts: Counts) -> Iterator[tuple[Guess, Recipe]]:
    """Yield the recipes that give as many frames, the most usual first."""
    windows = sorted(windows, key=_strangeness)
    layouts = [
        (guess, layout)
        for layouts_of in (_named_layouts, _padded_layouts)
        for guess in windows
        for layout in layouts_of(guess, counts)
    ]
    for guess, layout in layouts or [(windows[0], _any_layout(windows[0].framing, counts))]:
        rate, channels = guess.framing.rate, guess.framing.channels
        for stages in _variants(guess, layout):
            yield guess, Recipe(rate, channels, tuple(stages), has_arbitrary_end=not layouts)


def _strangeness(guess: Guess) -> tuple[bool, bool]:
    """A periodic Hann window is also a symmetric one of one more sample."""
    framing, length = guess.framing, round(guess.framing.length)
    five_ms = framing.rate / 200
    is_round_time = 0 <= round(length / five_ms) * five_ms - length < 1
    is_round = length == framing.n_fft or length % 16 == 0 or length % 10 == 0 or is_round_time
    return not is_round, framing.periodic == is_like_kaldi(guess)


def _named_layouts(guess: Guess, counts: Counts) -> Iterator[Layout]:
    """Those that the `stft` stage's own keys give."""
    framing = guess.framing
    aligns = ["left", "center"] if is_like_kaldi(guess) else ["center", "left"]
    framings: list[dict[str, Any]] = [{"center": True}, {"center": True, "drop_last": True}]
    framings += [{"snip_edges": True} if is_like_kaldi(guess) else {"center": False}]
    framings += [{"center": False, "drop_last": True}, {"snip_edges": False}]
    for align, keys in product(aligns[: 1 + (framing.length < framing.n_fft)], framings):
        layout = Layout(keys if align == "center" else {"align": align, **keys})
        if _first_sample(framing, layout) == round(framing.start):
            yield from _with_as_many_rows(framing, layout, counts)


def _padded_layouts(guess: Guess, counts: Counts) -> Iterator[Layout]:
    """Those that pad by hand, as HiFi-GAN does at both ends and TensorFlow at the last."""
    framing = guess.framing
    for keys in ({"center": False}, {"align": "left", "center": False}):
        before = _first_sample(framing, Layout(keys)) - round(framing.start)
        size = _sliding(framing, Layout(keys)).size
        for after in dict.fromkeys((before, before + 1, 0, framing.hop - 1, size - 1)):
            if before >= 0 and before + after > 0:
                yield from _with_as_many_rows(framing, Layout(keys, (before, after)), counts)


def _any_layout(framing: Framing, counts: Counts) -> Layout:
    """Return the layout that pads or crops just enough for this clip."""
    before = -round(framing.start)
    after = (counts.rows - 1) * framing.hop + round(framing.length) - before - counts.samples
    return Layout({"align": "left", "center": False}, (before, after))


def _with_as_many_rows(framing: Framing, layout: Layout, counts: Counts) -> Iterator[Layout]:
    """Yield the layout if its count is right, or can be made so by padding."""
    sliding, padding = _sliding(framing, layout), sum(layout.pads or ())
    count = sliding.count(counts.samples + padding)
    if count in (counts.rows, counts.unpadded_rows):
        yield layout
    if count < counts.rows and counts.unpadded_rows < counts.rows:
        # The length is a round time if it can be.
        longest = (counts.rows + 1) * framing.hop + sliding.size
        for step in (framing.rate, framing.rate // 10, framing.hop):
            lengths = range(longest - longest % step, counts.samples, -step)
            if found := [n for n in lengths if sliding.count(n + padding) == counts.rows]:
                yield layout._replace(length=found[0])
                return


def _sliding(framing: Framing, layout: Layout) -> Any:
    return Stft.Keys.parse({**_sizes(framing), **layout.keys}).sliding


def _first_sample(framing: Framing, layout: Layout) -> int:
    sliding = _sliding(framing, layout)
    return int((sliding.size - round(framing.length)) // 2 - sliding.before)


def _sizes(framing: Framing) -> dict[str, Any]:
    length = round(framing.length)
    return {"n_fft": framing.n_fft, "win_length": length, "hop_length": framing.hop}


def _variants(guess: Guess, layout: Layout) -> Iterator[list[Entry]]:
    """Yield the stages with each way to fill the padding, and each place for pre-emphasis."""
    framing = guess.framing
    modes: Sequence[str] = PAD_MODES if layout.pads or layout.keys.get("center") else PAD_MODES[:1]
    modes = sorted(modes, key=lambda mode: is_like_librosa(guess) and mode != "constant")
    places = (is_like_kaldi(guess), not is_like_kaldi(guess)) if framing.preemphasis else (False,)
    for in_frames, mode in product(places, modes):
        stages = [Entry("pad", {"length": layout.length})] if layout.length else []
        if framing.preemphasis and not in_frames:
            stages.append(Entry("preemphasis", {"coef": framing.preemphasis}))
        if layout.pads:
            stages.append(Entry("pad", {"pads": list(layout.pads), "mode": mode}))
        stages.append(_stft(framing, layout, mode, in_frames))
        yield stages + ([_mel(guess.bands)] if guess.bands else [])


def _stft(framing: Framing, layout: Layout, pad_mode: str, in_frames: bool) -> Entry:
    keys = {**_sizes(framing), "window": framing.window, "periodic": framing.periodic}
    keys |= layout.keys | ({"pad_mode": pad_mode} if layout.keys.get("center") else {})
    steps = {
        "remove_dc_offset": framing.remove_dc_offset,
        "energy": framing.energy,
        "preemphasis": in_frames and framing.preemphasis,
        "spectrum": framing.spectrum,
        "epsilon": framing.epsilon,
    }
    return Entry("stft", keys | {key: value for key, value in steps.items() if value})


def _mel(bands: Bands) -> Entry:
    keys = {name: getattr(bands, name) for name in ("n_mels", "f_min", "f_max", "scale", "norm")}
    return Entry("mel", keys)
