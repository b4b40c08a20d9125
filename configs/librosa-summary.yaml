# One row a file: the means and variances of librosa's usual descriptors and 20 MFCCs.
# Every feature has librosa 0.11's defaults. Those of a spectrum share one STFT.
version: 1
audio: {sample_rate: 22050}
stages:
  - rms
  - zero_crossing_rate: {input: audio}
  - stft: {input: audio, n_fft: 2048, hop_length: 512, pad_mode: constant, spectrum: power}
  - spectral_centroid
  - spectral_bandwidth: {input: stft}
  - spectral_rolloff: {input: stft}
  - spectral_flatness: {input: stft}
  - spectral_contrast: {input: stft}
  - mel: {input: stft, n_mels: 128}
  - db: {top_db: 80}
  - dct: {name: mfcc, n_mfcc: 20}
  - concat:
      inputs:
        - rms
        - zero_crossing_rate
        - spectral_centroid
        - spectral_bandwidth
        - spectral_rolloff
        - spectral_flatness
        - spectral_contrast
        - mfcc
  - pool: {mode: [mean, var]}
