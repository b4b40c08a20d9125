# OpenAI Whisper large-v3 and turbo: 128 log-mel bands, at the audio's own length
version: 1
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 400, hop_length: 160, spectrum: power, drop_last: true}
  - mel: {n_mels: 128}
  - log: {base: 10}
  - clamp: {below_max: 8}         # 80 dB below the loudest value of the file
  - normalize: {mean: -4, std: 4}
