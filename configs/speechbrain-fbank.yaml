# SpeechBrain's Fbank(n_mels=80): 80 mel bands in dB
version: 1
audio: {sample_rate: 16000}
stages:
  - stft: {n_fft: 400, hop_length: 160, window: hamming, pad_mode: constant, spectrum: power}
  - mel: {n_mels: 80, scale: speechbrain}   # HTK's centres, under symmetric triangles
  - db: {top_db: 80}              # nothing lies further below the loudest value of the file
