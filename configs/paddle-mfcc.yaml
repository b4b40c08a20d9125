# paddle.audio.features.MFCC's defaults: 40 coefficients
version: 1
audio: {sample_rate: 22050}
stages:
  - stft: {n_fft: 512, hop_length: 128, spectrum: power}
  - mel: {n_mels: 64, f_min: 50}
  - db                            # unlike librosa, with no top_db
  - dct: {n_mfcc: 40}
