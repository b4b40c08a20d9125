# upsample: 25 frames a second, brought up to 100
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 1024, hop_length: 640, spectrum: power}
  - mel: {n_mels: 40}
  - log
  - upsample: {stride: 4}         # weights: FILE uses a trained ConvTranspose1d instead
