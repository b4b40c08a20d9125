"""Compressed audio, video and odd headers, through FFmpeg's libraries."""

from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from typing import BinaryIO

import av
import numpy as np

from audiofx.audio import headers
from audiofx.audio.arrays import Samples, block_length, to_float
from audiofx.audio.decoder import AudioInfo, Decoder
from audiofx.errors import InputError

# Only formats that hold their own samples: no playlist, and nothing that names another file.
DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dsf,dts,eac3,flac,flv,iff,ircam,loas,matroska,mov,mp3,"
    "mpc,mpc8,mpeg,mpegts,mxf,nistsphere,nut,ogg,rm,shn,sox,tak,truehd,tta,voc,w64,wav,wv"
)
CONTAINERS = {"mov": "mp4", "nistsphere": "sphere"}
STATE_THEIR_LENGTH = {"aiff", "ape", "asf", "caf", "flac", "matroska", "mp4", "ogg", "tta", "wv"}
# Codec delay and padding make an honest header overstate the length by a few frames.
SLACK_SECONDS = 0.15
SLACK_SAMPLES = 4096
# Damage can pass for a frame at another rate, but not for several in a row.
MAX_STRAY_FRAMES = 3


class FFmpegDecoder(Decoder):
    """Always decodes from the start: after a seek, lossy codecs give other samples."""

    def __init__(
        self, file: BinaryIO, name: str, *, ignore_length: bool = False, cut_short: bool = False
    ) -> None:
        self._file = file
        self._cut_short = cut_short
        self._damaged = 0
        self._first_packet: int | None = None
        with ExitStack() as resources:
            self._container = resources.enter_context(_open(file, name, ignore_length))
            self._stream = _sound_track(self._container, name)
            # Headers misstate the rate and channels of HE-AAC, among others. A frame does not.
            frames = self._decode()
            if (first := next(frames, None)) is None:
                raise InputError(f"{name} holds no samples that can be decoded.")
            self._frames = chain([first], frames)
            super().__init__(name, self._describe(first))
            self.resources = resources.pop_all()

    def blocks(self, first: int, stop: int) -> tuple[int, Iterator[Samples]]:
        return 0, self._gather(stop)

    def _describe(self, frame: av.AudioFrame) -> AudioInfo:
        seconds = None
        if self._stream.duration and self._stream.time_base:
            seconds = float(self._stream.duration * self._stream.time_base)
        elif self._container.duration:
            seconds = self._container.duration / av.time_base
        container = self._container.format.name.partition(",")[0]
        return AudioInfo(
            CONTAINERS.get(container, container),
            self._stream.codec_context.codec.canonical_name,
            frame.sample_rate,
            frame.layout.nb_channels,
            round(seconds * frame.sample_rate) if seconds and seconds > 0 else None,
        )

    def _decode(self) -> Iterator[av.AudioFrame]:
        """Packet by packet, so that one bad packet does not end the file."""
        try:
            for packet in self._container.demux(self._stream):
                if self._first_packet is None:
                    self._first_packet = packet.pos
                try:
                    yield from self._stream.decode(packet)
                except av.FFmpegError:
                    # Joined MP3 files have tags between their frames.
                    self._damaged += not headers.is_tag(bytes(packet))
        except av.FFmpegError:
            self._cut_short = True

    def _steady_frames(self) -> Iterator[av.AudioFrame]:
        rate = self.info.sample_rate
        position = strays = 0
        for frame in self._frames:
            if frame.sample_rate == rate:
                position, strays = position + frame.samples, 0
                yield frame
            elif strays < MAX_STRAY_FRAMES:
                strays += 1
                self._damaged += 1
            else:
                raise InputError(
                    f"{self.name} changes from {rate} Hz to {frame.sample_rate} Hz at "
                    f"{position / rate:.3f} s. Split it there, or convert it to one rate."
                )

    def _gather(self, stop: int) -> Iterator[Samples]:
        """Join frames, which are a few hundred samples long, into blocks."""
        step = block_length(self.info.channels)
        pending: list[Samples] = []
        position, boundary = 0, min(step, stop)
        for frame in self._steady_frames():
            pending.append(self._samples(frame))
            position += frame.samples
            if position >= boundary:
                self._warn_of_damage()
                yield np.concatenate(pending, axis=1)
                pending, boundary = [], position + step
                boundary = min(boundary, stop) if position < stop else boundary
        self._warn_of_damage()
        if self._ends_early(position):
            self.warn_cut_short(position)
        if pending:
            yield np.concatenate(pending, axis=1)

    def _samples(self, frame: av.AudioFrame) -> Samples:
        channels = frame.layout.nb_channels
        array = frame.to_ndarray()
        samples = to_float(array if frame.format.is_planar else array.reshape(-1, channels).T)
        if channels == self.info.channels:
            return samples
        return np.broadcast_to(samples.mean(axis=0), (self.info.channels, frame.samples))

    def _warn_of_damage(self) -> None:
        if self._damaged:
            self.warn("has damaged packets. They are left out, so what follows comes early.")
            self._damaged = 0

    def _ends_early(self, samples: int) -> bool:
        container = self.info.container
        if self._cut_short or (container == "ogg" and headers.ogg_ends_mid_page(self._file)):
            return True
        if container == "mp3":
            stated = headers.mp3_states_length(self._file, self._first_packet or 0)
        else:
            own_length = self._stream.duration or len(self._container.streams) == 1
            stated = container in STATE_THEIR_LENGTH and bool(own_length)
        slack = max(SLACK_SAMPLES, SLACK_SECONDS * self.info.sample_rate)
        if self.info.codec == "flac" == container:
            slack = 0
        return stated and samples + slack < (self.info.samples or 0)


def _open(file: BinaryIO, name: str, ignore_length: bool) -> av.container.InputContainer:
    options = {"format_whitelist": DEMUXERS, "protocol_whitelist": "none"}
    if ignore_length:
        options["ignore_length"] = "1"
    file.seek(0)
    try:
        return av.open(file, "r", container_options=options, metadata_errors="ignore")
    except (av.FFmpegError, OSError) as error:
        if headers.read_at(file, 4, 4) == b"ftyp":
            raise InputError(
                f"{name} is an MP4 file with no usable index: it is cut short, or its recording "
                "never finished. Copy or export it again."
            ) from error
        raise InputError(
            f"{name} is not audio in a known format, or its header is damaged. Playlists are not "
            "followed. For samples with no header, set raw and input_rate."
        ) from error


def _sound_track(container: av.container.InputContainer, name: str) -> av.AudioStream:
    tracks = container.streams.audio
    if not tracks:
        raise InputError(f"{name} has no sound track.")
    usable = [track for track in tracks if track.codec_context is not None]
    if not usable:
        raise InputError(f"The sound of {name} is in an unknown codec. Convert it to WAV or FLAC.")
    track = max(usable, key=lambda track: bool(track.disposition & av.stream.Disposition.default))
    if track.codec_context.name == "flac":
        track.codec_context.options = {"err_detect": "crccheck+explode"}
    return track
