# wav2vec 2.0 and the models that share its extractor: the samples, normalised over the file
# A model whose preprocessor_config.json has do_normalize: false takes the samples as they are.
version: 1
audio: {sample_rate: 16000}
stages:
  - normalize: {epsilon: 1.0e-07, epsilon_on: variance}   # (x - mean) / sqrt(variance + 1e-7)
