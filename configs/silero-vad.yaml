# Silero's speech detector: the probability of speech in each 512 samples, at 16 kHz
# The weights are the Silero Team's, under the MIT licence, and are fetched on first use.
version: 1
audio: {sample_rate: 16000}
stages:
  # Each step sees 512 new samples and the 64 before them. Zeros fill the last one.
  - pad: {pads: [64, 511]}
  - frame: {frame_length: 576, hop_length: 512}
  # Inside each step: four spectra, which the convolutions bring down to one vector.
  - pad: {name: mirror, pads: [0, 64], mode: reflect, inside: true}
  - stft: {n_fft: 256, hop_length: 128, center: false, spectrum: magnitude}
  - conv: {weights: silero, prefix: conv1, padding: 1}
  - relu
  - conv: {weights: silero, prefix: conv2, padding: 1, stride: 2}
  - relu
  - conv: {weights: silero, prefix: conv3, padding: 1, stride: 2}
  - relu
  - conv: {weights: silero, prefix: conv4, padding: 1}
  - relu
  - pool: {name: step, mode: last}
  # Along the file.
  - lstm: {weights: silero}
  - relu
  - conv: {weights: silero, prefix: final_conv}
  - sigmoid: {name: speech}
