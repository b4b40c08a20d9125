# NVIDIA Parakeet and other NeMo models: 80 log-mel bands, normalised over the file
# parakeet-tdt-0.6b-v2, parakeet-tdt-0.6b-v3 and canary-1b-v2 need 128: --set mel.n_mels=128
# parakeet-ctc-0.6b and parakeet-ctc-1.1b take 80.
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
