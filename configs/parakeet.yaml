# NVIDIA Parakeet and other NeMo models: 80 log-mel bands, normalised over the file
version: 1
audio: {sample_rate: 16000}
stages:
  - preemphasis: {coef: 0.97}
  - stft:
      n_fft: 512
      win_length: 400
      hop_length: 160
      periodic: false
      pad_mode: constant
      drop_last: true             # NeMo masks it
      spectrum: power
  - mel: {n_mels: 80}
  - log: {offset: 5.9604645e-08}  # 2 ** -24
  - normalize: {ddof: 1, epsilon: 1.0e-05}
