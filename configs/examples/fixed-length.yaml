# pad: every clip becomes exactly 2 s, looped if it is shorter, and so 201 frames
audio: {sample_rate: 16000}
stages:
  - pad: {length: 32000, mode: wrap}
  - stft: {n_fft: 400, hop_length: 160, spectrum: power}
  - mel: {n_mels: 64}
  - log
