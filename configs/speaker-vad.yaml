# Speaker embedding of the speech alone, which also ignores music and noise around it: 256 values
version: 1
extends: silero-vad
stages:
  - stft: {input: audio, n_fft: 400, hop_length: 160, pad_mode: constant, spectrum: power}
  - mel: {n_mels: 40}
  # Speech must last a quarter of a second, as the detector takes some notes for a syllable.
  # Cutting out the short pauses would cost accuracy, so the margin keeps them.
  - gate: {name: voice, decision: speech, hold: 12, margin: 30}
  # From here on, the stages of the preset speaker.
  - gate: {silence: 1.0e-07}
  - level: {measure: mean, dbfs: -25.2}
  - window: {frame_length: 160, hop_length: 80, min_length: 40, pad_mode: wrap}
  - lstm: {weights: ge2e}         # Resemble AI's GE2E encoder, Apache-2.0; fetched on first use
  - pool: {name: last_state, mode: last}
  - linear: {weights: ge2e}
  - relu
  - l2_norm: {name: windows}
  - pool: {mode: mean}
  - l2_norm: {name: embedding}
