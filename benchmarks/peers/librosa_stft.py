"""SOURCE TARGET: one file's STFT."""

import sys

import librosa
import numpy as np

samples, _ = librosa.load(sys.argv[1], sr=None)
np.save(sys.argv[2], librosa.stft(samples, n_fft=512, pad_mode="reflect").T)
