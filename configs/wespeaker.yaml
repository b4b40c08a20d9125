# WeSpeaker's speaker models: 80 Kaldi bands, less each band's mean over the file
version: 1
audio: {sample_rate: 16000}
stages:
  - gain: {factor: 32768}         # the range of 16-bit integers
  - stft:
      n_fft: 512
      win_length: 400
      hop_length: 160
      window: hamming             # Kaldi's own default is povey
      periodic: false
      align: left
      snip_edges: true
      remove_dc_offset: true
      preemphasis: 0.97
      spectrum: power
  - mel: {n_mels: 80, f_min: 20, scale: kaldi}
  - log: {floor: 1.1920929e-07}   # float32's epsilon
  - normalize: {variance: false}  # the mean alone
