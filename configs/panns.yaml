# PANNs (CNN14): 64 mel bands in dB, at 32 kHz
version: 1
audio: {sample_rate: 32000}
stages:
  - stft: {n_fft: 1024, hop_length: 320, spectrum: power}
  - mel: {n_mels: 64, f_min: 50, f_max: 14000}
  - db
