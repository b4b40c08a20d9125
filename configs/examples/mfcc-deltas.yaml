# The classic 39 values a frame: MFCCs less the file's mean, with deltas and delta-deltas
extends: kaldi-mfcc
stages:
  - normalize: {variance: false}
  - deltas: {order: 2}
