# warp: formants 10% higher, as from a shorter vocal tract
extends: kaldi-fbank
stages:
  - warp: {axis: vtlp, factor: 1.1}
