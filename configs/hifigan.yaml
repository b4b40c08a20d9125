# HiFi-GAN and the vocoders that follow it: 80 log-mel bands of the magnitude, at 22,050 Hz
version: 1
audio: {sample_rate: 22050}
stages:
  - pad: {pads: [384, 384], mode: reflect}   # (n_fft - hop) / 2: one frame for each 256 samples
  - stft: {n_fft: 1024, hop_length: 256, center: false, spectrum: magnitude, epsilon: 1.0e-09}
  - mel: {n_mels: 80, f_max: 8000}
  - log: {floor: 1.0e-05}
