"""Estimates the phases of a magnitude spectrogram, and the spectrum behind mel bands."""

from collections.abc import Iterable, Iterator

import numpy as np

from audiofx.dsp.short_time import Array, add_overlapping, frames_of, windowed_fft, windowed_ifft

MOMENTUM = 0.99
"""Of the fast variant (Perraudin, Balazs and Søndergaard, 2013)."""

_TINY = 1e-30
_UNMIX_ROUNDS = 30


def griffin_lim(
    magnitudes: Iterable[Array], window: Array, n_fft: int, hop: int, iterations: int
) -> Iterator[Array]:
    """Yield a complex one-sided STFT with these `[frames, bins]` magnitudes, a run at a time.

    A run starts from the settled frames that overlap it, so the phases join without a click. Its
    last frames lack their successors, so they are worked out again with the next run.
    """
    depth = -(-len(window) // hop)
    rng = np.random.default_rng(0)
    settled = pending = np.empty((0, n_fft // 2 + 1), np.complex64)
    wanted = pending.real
    for run in magnitudes:
        phases = np.exp(2j * np.pi * rng.random(run.shape, np.float32)).astype(np.complex64)
        wanted = np.concatenate([wanted, run])
        guess = np.concatenate([pending, phases])
        spectra = _refine(settled, guess, wanted, window, n_fft, hop, iterations)
        done = max(0, len(spectra) - 2 * depth)
        settled = np.concatenate([settled, spectra[:done]])[-depth:]
        pending, wanted = spectra[done:], wanted[done:]
        if done:
            yield spectra[:done]
    yield pending


def _refine(
    settled: Array, guess: Array, wanted: Array, window: Array, n_fft: int, hop: int, rounds: int
) -> Array:
    """Return `guess` after rounds of Griffin-Lim towards the `wanted` magnitudes.

    The `settled` frames come before it, and do not change.
    """
    spectra = np.concatenate([settled, guess])
    envelope = add_overlapping(np.broadcast_to(window * window, (len(spectra), len(window))), hop)
    # The floor fades the ends, where dividing by the window would make errors loud.
    envelope = np.maximum(envelope, envelope.max() / 100)
    rebuilt = np.zeros_like(guess)
    for _ in range(rounds):
        magnitudes = np.maximum(np.abs(guess), wanted / 1e9 + _TINY)
        spectra[len(settled) :] = guess * (wanted / magnitudes)
        signal = add_overlapping(windowed_ifft(spectra, window, n_fft), hop) / envelope
        frames = frames_of(signal, len(window), hop)[len(settled) :]
        previous, rebuilt = rebuilt, windowed_fft(frames, window, n_fft)
        guess = rebuilt - MOMENTUM / (1 + MOMENTUM) * previous
    return rebuilt


def unmix(bands: Array, filterbank: Array) -> Array:
    """Return a smooth `[frames, bins]` spectrum that `filterbank` takes to `[frames, bands]`.

    It is found by Richardson-Lucy iterations, and so is never negative.
    """
    bank = filterbank[:, filterbank.any(axis=0)]
    bands = np.maximum(bands[:, filterbank.any(axis=0)], 0)
    spread = bank.T / np.maximum(bank.sum(axis=1), _TINY)
    spectrum: Array = bands / bank.sum(axis=0) @ spread
    for _ in range(_UNMIX_ROUNDS):
        spectrum *= bands / np.maximum(spectrum @ bank, _TINY) @ spread
    return spectrum
