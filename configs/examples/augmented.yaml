# k2-fbank for training and deployment alike: the four augmenting stages act only under --augment
version: 1
audio: {sample_rate: 16000}
stages:
  - speed: {factors: [0.9, 1.0, 1.1]}
  - reverb: {probability: 0.3}                # synthetic rooms; or folder: of impulse responses
  - noise: {snr: [10, 20], probability: 0.5}  # white; or folder: of noise recordings
  - stft:
      n_fft: 512
      win_length: 400
      hop_length: 160
      window: povey
      periodic: false
      align: left
      snip_edges: false
      remove_dc_offset: true
      preemphasis: 0.97
      spectrum: power
  - mel: {n_mels: 80, f_min: 20, f_max: 7600, scale: kaldi}
  - log: {floor: 1.1920929e-07}
  - spec_augment: {freq_masks: 2, freq_width: 27, time_masks: 2, time_width: 100}
