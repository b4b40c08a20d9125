# The whole road in one pass: STFT, mel bands, an LSTM's embedding for each window and the file's
extends: speaker
input: [../../samples/]
output: {stages: [stft, mel, windows, embedding]}
