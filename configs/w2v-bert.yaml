# W2v-BERT 2.0 and SeamlessM4T: 80 Kaldi bands, normalised over the file, two frames a row
version: 1
audio: {sample_rate: 16000}
stages:
  - gain: {factor: 32768}         # the range of 16-bit integers
  - stft:
      n_fft: 512
      win_length: 400
      hop_length: 160
      window: povey
      periodic: false
      align: left
      snip_edges: true
      remove_dc_offset: true
      preemphasis: 0.97
      spectrum: power
  - mel: {n_mels: 80, f_min: 20, scale: kaldi}
  - log: {floor: 1.1920929e-07}   # float32's epsilon
  - normalize: {ddof: 1, epsilon: 1.0e-07, epsilon_on: variance}
  # An odd last frame is paired with padding, in a row that transformers' attention mask leaves
  # out. The extractor pads with 0 by default, and with 1 in the file of facebook/w2v-bert-2.0.
  - pad: {multiple_of: 2, value: 0}
  - stack: {frame_length: 2}
