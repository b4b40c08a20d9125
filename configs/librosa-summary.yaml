# One row a file: the means and variances of librosa's usual descriptors, chroma and 20 MFCCs, then
# the tempo. All have librosa 0.11's defaults, but for chroma's tuning of 0. They share one STFT.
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
  - chroma: {input: stft}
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
        - chroma
        - mfcc
  - pool: {mode: [mean, var]}
  - onset_strength: {input: db}
  - tempo
  - concat: {name: summary, inputs: [pool, tempo]}
