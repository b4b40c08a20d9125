# Resemblyzer's speaker embedding, without its silence trimming: 256 values
version: 1
audio: {sample_rate: 16000}
stages:
  - level: {dbfs: -30, increase_only: true}
  - pad: {pads: [0, 320]}         # Resemblyzer pads the audio, so two more frames still hear it
  - stft: {n_fft: 400, hop_length: 160, pad_mode: constant, spectrum: power}
  - mel: {n_mels: 40}             # the encoder takes power, with no logarithm
  - window: {frame_length: 160, hop_length: 77, min_length: 123}   # 75% covered, and those two
  - lstm: {weights: ge2e}         # Resemble AI's GE2E encoder, Apache-2.0; fetched on first use
  - pool: {name: last_state, mode: last}
  - linear: {weights: ge2e}
  - relu
  - l2_norm: {name: windows}
  - pool: {mode: mean}
  - l2_norm: {name: embedding}
