"""Front ends by librosa, kaldi-native-fbank or their published formula, as `[frames, bins]`."""

import kaldi_native_fbank as knf
import librosa
import numpy as np


def kaldi(samples, options, computer, bands, **framing):
    options.mel_opts.num_bins = bands
    for key, value in {"dither": 0, **framing}.items():
        setattr(options.frame_opts, key, value)
    online = computer(options)
    online.accept_waveform(16000, samples.tolist())
    online.input_finished()
    return np.array([online.get_frame(frame) for frame in range(online.num_frames_ready)])


def kaldi_fbank(samples, **framing):
    return kaldi(samples * 32768, knf.FbankOptions(), knf.OnlineFbank, 80, **framing)


def kaldi_mfcc(samples, **framing):
    return kaldi(samples * 32768, knf.MfccOptions(), knf.OnlineMfcc, 23, **framing)


def k2_fbank(samples):
    options = knf.FbankOptions()
    options.mel_opts.high_freq = -400
    return kaldi(samples, options, knf.OnlineFbank, 80, snip_edges=False)


def wespeaker_logs(samples):
    return kaldi_fbank(samples, window_type="hamming")


def wespeaker(samples):
    logs = wespeaker_logs(samples)
    return logs - logs.mean(axis=0)


def in_pairs(frames, fill=0):
    padded = np.pad(frames, [(0, len(frames) % 2), (0, 0)], constant_values=fill)
    return padded.reshape(-1, 2 * frames.shape[1])


def w2v_bert(samples):
    logs = kaldi_fbank(samples).astype(float)
    return in_pairs((logs - logs.mean(axis=0)) / np.sqrt(logs.var(axis=0, ddof=1) + 1e-7))


def wav2vec2(samples):
    samples = samples.astype(float)
    return (samples - samples.mean()) / np.sqrt(samples.var() + 1e-7)


def kaldi_bank(bands, low, high):
    """`[257, bands]` triangles that are straight on Kaldi's mel scale."""
    bins = np.log1p(np.linspace(0, 8000, 257) / 700)
    edges = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2)
    return np.transpose([np.interp(bins, edges[n : n + 3], [0, 1, 0]) for n in range(bands)])


def frames_of(samples):
    return np.lib.stride_tricks.sliding_window_view(samples.astype(float), 400)[::160]


def ast(samples):
    """By the formula, as kaldi-native-fbank refuses the empty band."""
    frames = frames_of(samples) - frames_of(samples).mean(axis=1, keepdims=True)
    frames -= 0.97 * np.column_stack([frames[:, 0], frames[:, :-1]])
    power = np.abs(np.fft.rfft(frames * np.hanning(400), 512)) ** 2
    logs = np.log(np.maximum(power @ kaldi_bank(128, 20, 8000), 2**-23))
    return (librosa.util.fix_length(logs, size=1024, axis=0) + 4.2677393) / (2 * 4.5689974)


def vggish(samples):
    magnitude = np.abs(np.fft.rfft(frames_of(samples) * np.hanning(401)[:-1], 512))
    return np.log(magnitude @ kaldi_bank(64, 125, 7500) + 0.01)


def mel(samples, rate, **options):
    return librosa.feature.melspectrogram(y=samples.astype(float), sr=rate, **options).T


def whisper(samples, n_mels=80):
    power = mel(samples, 16000, n_fft=400, hop_length=160, n_mels=n_mels, pad_mode="reflect")
    logs = np.log10(np.maximum(power[:-1], 1e-10))
    return (np.maximum(logs, logs.max() - 8) + 4) / 4


def parakeet_logs(samples):
    samples = samples.astype(float)
    emphasised = np.append(samples[0], samples[1:] - 0.97 * samples[:-1])
    framing = {"n_fft": 512, "win_length": 400, "hop_length": 160, "window": np.hanning(400)}
    return np.log(mel(emphasised, 16000, n_mels=80, **framing)[:-1] + 2**-24)


def parakeet(samples):
    logs = parakeet_logs(samples)
    return (logs - logs.mean(axis=0)) / (logs.std(axis=0, ddof=1) + 1e-5)


def speecht5(samples):
    framing = {"n_fft": 1024, "hop_length": 256, "pad_mode": "reflect", "power": 1}
    bands = mel(samples, 16000, n_mels=80, fmin=80, fmax=7600, **framing)
    return np.log10(np.maximum(bands, 1e-10))


def speechbrain_fbank(samples):
    spectra = librosa.stft(samples.astype(float), n_fft=400, hop_length=160, window="hamming")
    centres = librosa.mel_frequencies(82, fmax=8000, htk=True)[:-1]
    distances = np.abs(np.linspace(0, 8000, 201) - centres[1:, None])
    bank = np.maximum(1 - distances / np.diff(centres)[:, None], 0)
    return librosa.power_to_db(bank @ np.abs(spectra) ** 2).T


def hifigan(samples):
    padded = np.pad(samples.astype(float), 384, "reflect")
    power = np.abs(librosa.stft(padded, n_fft=1024, hop_length=256, center=False)) ** 2
    bank = librosa.filters.mel(sr=22050, n_fft=1024, n_mels=80, fmax=8000)
    return np.log(np.maximum(bank @ np.sqrt(power + 1e-9), 1e-5)).T


def decibels(samples, rate, **options):
    return librosa.power_to_db(mel(samples, rate, pad_mode="reflect", **options), top_db=None)


def paddle_logmel(samples):
    return decibels(samples, 22050, n_fft=512, hop_length=128, n_mels=64, fmin=50)


def panns(samples):
    return decibels(samples, 32000, n_fft=1024, hop_length=320, n_mels=64, fmin=50, fmax=14000)


def torchaudio_mel(samples):
    return mel(samples, 16000, n_fft=400, hop_length=200, pad_mode="reflect", htk=True, norm=None)


REFERENCES = {
    "ast": ast,
    "hifigan": hifigan,
    "k2-fbank": k2_fbank,
    "kaldi-fbank": kaldi_fbank,
    "kaldi-mfcc": kaldi_mfcc,
    "librosa-chroma": lambda samples: librosa.feature.chroma_stft(y=samples, tuning=0).T,
    "librosa-cqt": lambda samples: np.abs(librosa.cqt(samples)).T,
    "librosa-mel": lambda samples: librosa.feature.melspectrogram(y=samples).T,
    "librosa-mfcc": lambda samples: librosa.feature.mfcc(y=samples).T,
    "librosa-tempo": lambda samples: librosa.feature.tempo(y=samples),
    "paddle-logmel": paddle_logmel,
    "paddle-mfcc": lambda samples: librosa.feature.mfcc(S=paddle_logmel(samples).T, n_mfcc=40).T,
    "panns": panns,
    "parakeet": parakeet,
    "speechbrain-fbank": speechbrain_fbank,
    "speecht5": speecht5,
    "torchaudio-mel": torchaudio_mel,
    "vggish": vggish,
    "w2v-bert": w2v_bert,
    "wav2vec2": wav2vec2,
    "wespeaker": wespeaker,
    "whisper": whisper,
    "whisper-30s": lambda samples: whisper(librosa.util.fix_length(samples, size=480000)),
    "whisper-v3": lambda samples: whisper(samples, n_mels=128),
}
