# librosa.feature.tempo's defaults: one value, in beats a minute
version: 1
audio: {sample_rate: 22050}       # librosa.load resamples to this
stages:
  - stft: {n_fft: 2048, hop_length: 512, pad_mode: constant, spectrum: power}
  - mel: {n_mels: 128}
  - db: {top_db: 80}
  - onset_strength
  - tempo
