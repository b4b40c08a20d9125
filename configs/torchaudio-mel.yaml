# torchaudio.transforms.MelSpectrogram's defaults: 128 HTK bands of power, with no logarithm
version: 1
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 400, hop_length: 200, spectrum: power}
  - mel: {n_mels: 128, scale: htk, norm: none, allow_empty: true}   # torchaudio's are empty too
