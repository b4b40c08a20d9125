"""The table of stages. One row here makes a stage usable, documented and tested."""

from audiofx.stages.augment import Noise, Reverb, SpecAugment, Speed
from audiofx.stages.base import Stage
from audiofx.stages.keys import AUDIO, StageConfig
from audiofx.stages.music.chroma import Chroma
from audiofx.stages.music.cqt import Cqt
from audiofx.stages.music.rhythm import OnsetStrength, Tempo
from audiofx.stages.pitch import Pitch
from audiofx.stages.sequence.concat import Concat
from audiofx.stages.sequence.gate import Gate
from audiofx.stages.sequence.pooling import Pool
from audiofx.stages.sequence.resampling import Resize, Warp
from audiofx.stages.sequence.temporal import Deltas, Pad, Preemphasis, Stack, Window
from audiofx.stages.spectral.descriptors import (
    Energy,
    SpectralBandwidth,
    SpectralCentroid,
    SpectralContrast,
    SpectralFlatness,
    SpectralRolloff,
)
from audiofx.stages.spectral.fourier import Frame, Stft
from audiofx.stages.spectral.mel import Dct, Mel
from audiofx.stages.spectral.synthesis import Istft, Upsample
from audiofx.stages.trained.conv import Conv
from audiofx.stages.trained.layers import Linear, Lstm, Relu, Sigmoid
from audiofx.stages.trained.model import Model
from audiofx.stages.values.normalization import L2Norm, LayerNorm, Normalize
from audiofx.stages.values.pcen import Pcen
from audiofx.stages.values.scaling import Clamp, Db, Gain, Log, Quantize
from audiofx.stages.values.softmax import Softmax
from audiofx.stages.waveform.level import Level
from audiofx.stages.waveform.loudness import Loudness
from audiofx.stages.waveform.measures import Rms, Trim, ZeroCrossingRate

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
