# SpeechT5's mel target, which its vocoder takes: 80 log-mel bands of the magnitude
version: 1
audio: {sample_rate: 16000}
stages:
  - stft:
      n_fft: 1024
      win_length: 1024            # 64 ms
      hop_length: 256             # 16 ms
      window: hann
      align: left                 # where transformers puts a window that is shorter than n_fft
      spectrum: magnitude
  - mel: {n_mels: 80, f_min: 80, f_max: 7600}
  - log: {base: 10, floor: 1.0e-10}
