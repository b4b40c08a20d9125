# layer_norm and quantize: int8 features, a quarter of the storage
extends: kaldi-fbank
stages:
  - layer_norm                    # weights: FILE adds a learned scale and bias
  - quantize: {dtype: int8, scale: 0.0625}
