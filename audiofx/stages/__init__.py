"""The table of stages. One row here makes a stage usable, documented and tested."""

from audiofx.stages.augment import Noise, Reverb, SpecAugment, Speed
from audiofx.stages.base import Stage
from audiofx.stages.chroma import Chroma
from audiofx.stages.concat import Concat
from audiofx.stages.conv import Conv
from audiofx.stages.cqt import Cqt
from audiofx.stages.descriptors import (
    Energy,
    SpectralBandwidth,
    SpectralCentroid,
    SpectralContrast,
    SpectralFlatness,
    SpectralRolloff,
)
from audiofx.stages.fourier import Frame, Stft
from audiofx.stages.gate import Gate
from audiofx.stages.keys import AUDIO, StageConfig
from audiofx.stages.level import Level
from audiofx.stages.loudness import Loudness
from audiofx.stages.mel import Dct, Mel
from audiofx.stages.model import Model
from audiofx.stages.neural import Linear, Lstm, Relu, Sigmoid
from audiofx.stages.normalization import L2Norm, LayerNorm, Normalize
from audiofx.stages.pcen import Pcen
from audiofx.stages.pitch import Pitch
from audiofx.stages.pooling import Pool
from audiofx.stages.resampling import Resize, Warp
from audiofx.stages.rhythm import OnsetStrength, Tempo
from audiofx.stages.scaling import Clamp, Db, Gain, Log, Quantize
from audiofx.stages.softmax import Softmax
from audiofx.stages.synthesis import Istft, Upsample
from audiofx.stages.temporal import Deltas, Pad, Preemphasis, Stack, Window
from audiofx.stages.waveform import Rms, Trim, ZeroCrossingRate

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
