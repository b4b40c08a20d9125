# What FastSpeech 2 trains on: HiFi-GAN's mel bands, with pitch and energy on the same frames
extends: hifigan
stages:
  - pitch: {frames_of: stft, unvoiced: interpolate}
  - energy: {input: stft}
output: {stages: [log, pitch, energy]}
