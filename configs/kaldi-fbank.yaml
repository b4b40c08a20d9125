# Kaldi's fbank, as Kaldi and WeNet use it: 80 log-mel bands
# The models of k2 and sherpa expect k2-fbank instead, and WeSpeaker's expect wespeaker.
version: 1
audio: {sample_rate: 16000}
stages:
  - gain: {factor: 32768}         # Kaldi reads 16-bit integers
  - stft:
      n_fft: 512
      win_length: 400
      hop_length: 160
      window: povey
      periodic: false
      align: left
      snip_edges: true
      dither: 0                   # Kaldi's programs default to 1
      remove_dc_offset: true
      preemphasis: 0.97
      spectrum: power
  - mel: {n_mels: 80, f_min: 20, scale: kaldi}
  - log: {floor: 1.1920929e-07}   # float32's epsilon
