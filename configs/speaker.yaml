# Speaker embedding that ignores silence and level: 256 values. The default of embed
version: 1
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 400, hop_length: 160, pad_mode: constant, spectrum: power}
  - mel: {n_mels: 40}             # the encoder takes power, with no logarithm
  - gate: {silence: 1.0e-07}      # the dither of a 16-bit file is no sound
  - level: {measure: mean, dbfs: -25.2}   # of the speech alone, so pauses cannot change it
  # Late and short windows wrap round to the first frames: the LSTM's last state would
  # otherwise describe the padding.
  - window: {frame_length: 160, hop_length: 80, min_length: 40, pad_mode: wrap}
  - lstm: {weights: ge2e}         # Resemble AI's GE2E encoder, Apache-2.0; fetched on first use
  - pool: {name: last_state, mode: last}
  - linear: {weights: ge2e}
  - relu
  - l2_norm: {name: windows}
  - pool: {mode: mean}
  - l2_norm: {name: embedding}
