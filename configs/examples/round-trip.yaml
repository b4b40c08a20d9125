# istft: samples to a complex STFT and back, with both kept
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 512, hop_length: 128}
  - istft
output: {stages: [stft, istft]}
