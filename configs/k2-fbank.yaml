# k2, icefall and sherpa, which use lhotse's Fbank: 80 log-mel bands
version: 1
audio: {sample_rate: 16000}
stages:                           # no gain: unlike Kaldi's, the samples stay in [-1, 1]
  - stft:
      n_fft: 512
      win_length: 400
      hop_length: 160
      window: povey
      periodic: false
      align: left
      snip_edges: false           # one frame a hop, with the ends mirrored
      remove_dc_offset: true
      preemphasis: 0.97
      spectrum: power
  - mel: {n_mels: 80, f_min: 20, f_max: 7600, scale: kaldi}   # 400 Hz below half the rate
  - log: {floor: 1.1920929e-07}   # float32's epsilon
