# librosa.feature.chroma_stft with a tuning of 0: 12 pitch classes from C
version: 1
audio: {sample_rate: 22050}       # librosa.load resamples to this
stages:
  - stft: {n_fft: 2048, hop_length: 512, pad_mode: constant, spectrum: power}
  - chroma: {tuning: 0}           # librosa's default is auto, which waits for the file's end
