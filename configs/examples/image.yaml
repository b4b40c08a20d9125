# resize: a 224 x 224 spectrogram for an image model, whatever the clip's length
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 1024, hop_length: 160, spectrum: power}
  - mel: {n_mels: 128}
  - db: {top_db: 80}
  - resize: {frames: 224, bins: 224}
  - normalize: {per_bin: false}
output: {layout: feature-first}
