"""SOURCE TARGET: an embedding of each file in a folder, as Resemblyzer's README makes it."""

import sys
from pathlib import Path

import numpy as np
from resemblyzer import VoiceEncoder, preprocess_wav

source, target = map(Path, sys.argv[1:])
encoder = VoiceEncoder("cpu", verbose=False)
for file in source.rglob("*.flac"):
    output = target / file.relative_to(source).with_suffix(".npy")
    output.parent.mkdir(parents=True, exist_ok=True)
    np.save(output, encoder.embed_utterance(preprocess_wav(file)))
