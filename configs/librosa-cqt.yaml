# The magnitudes of librosa.cqt with its defaults: 84 semitones from C1
version: 1
audio: {sample_rate: 22050}       # librosa.load resamples to this
stages:
  - cqt: {hop_length: 512, n_bins: 84, bins_per_octave: 12, spectrum: magnitude}
