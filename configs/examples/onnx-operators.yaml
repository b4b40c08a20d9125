# ONNX's own HammingWindow and MelWeightMatrix, for a model that was built with them
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 512, hop_length: 160, window: hamming_onnx, center: false, spectrum: power}
  - mel: {n_mels: 40, scale: onnx}
  - log
