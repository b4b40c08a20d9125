# VGGish: 64 log-mel bands of the magnitude
version: 1
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 512, win_length: 400, hop_length: 160, align: left, center: false, spectrum: magnitude}
  - mel: {n_mels: 64, f_min: 125, f_max: 7500, scale: kaldi}
  - log: {offset: 0.01}
  # The model takes examples of 96 frames. For those, add:
  # - window: {frame_length: 96}
