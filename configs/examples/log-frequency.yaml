# warp: seven octaves from A1, with two bins a semitone
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 4096, hop_length: 256, spectrum: magnitude}
  - warp: {axis: log, f_min: 55, f_max: 7040, bins: 169}
  - db
