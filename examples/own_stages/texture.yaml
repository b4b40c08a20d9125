audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 400, hop_length: 160, spectrum: power}
  - own_entropy
  - mel: {input: stft, n_mels: 40}
  - log: {floor: 1.0e-6}
  - own_flux: {reach: 2}
  - concat: {inputs: [own_entropy, own_flux]}
