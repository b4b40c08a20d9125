"""The table of stages. One row here makes a stage usable, documented and tested."""

from audiofx.stages.augment import Noise, Reverb, SpecAugment, Speed
from audiofx.stages.base import Stage
from audiofx.stages.keys import AUDIO, StageConfig
from audiofx.stages.music.chroma import Chroma
from audiofx.stages.music.cqt import Cqt
from audiofx.stages.music.onsets import OnsetStrength
from audiofx.stages.music.tempo import Tempo
from audiofx.stages.pitch import Pitch
from audiofx.stages.sequence.concat import Concat
from audiofx.stages.sequence.filters import Deltas, Preemphasis
from audiofx.stages.sequence.gate import Gate
from audiofx.stages.sequence.padding import Pad
from audiofx.stages.sequence.pooling import Pool
from audiofx.stages.sequence.resize import Resize
from audiofx.stages.sequence.upsample import Upsample
from audiofx.stages.sequence.windows import Stack, Window
from audiofx.stages.spectral.contrast import SpectralContrast
from audiofx.stages.spectral.dct import Dct
from audiofx.stages.spectral.descriptors import (
    Energy,
    SpectralBandwidth,
    SpectralCentroid,
    SpectralFlatness,
    SpectralRolloff,
)
from audiofx.stages.spectral.fourier import Frame, Stft
from audiofx.stages.spectral.istft import Istft
from audiofx.stages.spectral.mel import Mel
from audiofx.stages.spectral.warp import Warp
from audiofx.stages.trained.conv import Conv
from audiofx.stages.trained.layers import Linear, Relu, Sigmoid
from audiofx.stages.trained.lstm import Lstm
from audiofx.stages.trained.model import Model
from audiofx.stages.values.logarithms import Db, Log
from audiofx.stages.values.normalization import L2Norm, LayerNorm, Normalize
from audiofx.stages.values.pcen import Pcen
from audiofx.stages.values.quantize import Quantize
from audiofx.stages.values.scaling import Clamp, Gain
from audiofx.stages.values.softmax import Softmax
from audiofx.stages.waveform.level import Level
from audiofx.stages.waveform.loudness import Loudness
from audiofx.stages.waveform.measures import Rms, ZeroCrossingRate
from audiofx.stages.waveform.trim import Trim

__all__ = ["AUDIO", "STAGES", "Stage", "StageConfig"]

STAGES: dict[str, type[Stage]] = {
    "gain": Gain,
    "level": Level,
    "trim": Trim,
    "preemphasis": Preemphasis,
    "pad": Pad,
    "frame": Frame,
    "rms": Rms,
    "zero_crossing_rate": ZeroCrossingRate,
    "loudness": Loudness,
    "pitch": Pitch,
    "stft": Stft,
    "istft": Istft,
    "cqt": Cqt,
    "mel": Mel,
    "energy": Energy,
    "chroma": Chroma,
    "spectral_centroid": SpectralCentroid,
    "spectral_bandwidth": SpectralBandwidth,
    "spectral_rolloff": SpectralRolloff,
    "spectral_flatness": SpectralFlatness,
    "spectral_contrast": SpectralContrast,
    "gate": Gate,
    "pcen": Pcen,
    "log": Log,
    "db": Db,
    "dct": Dct,
    "onset_strength": OnsetStrength,
    "tempo": Tempo,
    "clamp": Clamp,
    "normalize": Normalize,
    "layer_norm": LayerNorm,
    "deltas": Deltas,
    "stack": Stack,
    "resize": Resize,
    "warp": Warp,
    "upsample": Upsample,
    "concat": Concat,
    "window": Window,
    "lstm": Lstm,
    "conv": Conv,
    "linear": Linear,
    "relu": Relu,
    "sigmoid": Sigmoid,
    "pool": Pool,
    "model": Model,
    "softmax": Softmax,
    "l2_norm": L2Norm,
    "quantize": Quantize,
    "speed": Speed,
    "reverb": Reverb,
    "noise": Noise,
    "spec_augment": SpecAugment,
}
