"""Compressed audio, video and odd headers, through FFmpeg's libraries."""

import math
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from itertools import chain
from typing import Any, BinaryIO, cast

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
STATE_THEIR_LENGTH = {"ape", "flac", "mp4", "ogg", "tta", "wv"}
# Codec delay and padding make an honest header overstate the length by a few frames.
SLACK_SECONDS = 0.15
SLACK_SAMPLES = 4096
# Timestamps jitter, but a longer jump means that the container skipped lost data.
MAX_GAP_SECONDS = 0.09
# Damage can pass for a frame at another rate, but not for several in a row.
MAX_STRAY_FRAMES = 3
OGG_FIRST_PAGE = b"OggS\0\2"
DAMAGED = "has damaged or missing packets, first near {seconds:.3f} s. What follows comes early."
# PyAV 18, the last for Python 3.11, raises on a tag that is not UTF-8. Later ones lack the option.
ANY_TAGS: dict[str, Any] = {"metadata_errors": "ignore"} if av.__version__.startswith("18.") else {}


class FFmpegDecoder(Decoder):
    """Always decodes from the start: after a seek, lossy codecs give other samples."""

    def __init__(self, file: BinaryIO, name: str, header: headers.Header) -> None:
        self.name = name
        self._file = file
        self._header = header
        self._lost = False
        """Whether something failed since the last good frame."""
        self._first_packet = self._last_packet = 0
        with ExitStack() as resources:
            self._container = _open(file, name, endless=header.understated)
            resources.callback(lambda: self._container.close())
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
        while True:
            try:
                for packet in self._container.demux(self._stream):
                    yield from self._unpack(packet)
                return
            except av.FFmpegError:
                if not self._open_next_link():
                    self._lost = True
                    return

    def _unpack(self, packet: "av.Packet[av.AudioStream]") -> list[av.AudioFrame]:
        """One bad packet must not end the file."""
        self._last_packet = packet.pos or self._last_packet
        self._first_packet = self._first_packet or self._last_packet
        try:
            return self._stream.decode(packet)
        except av.FFmpegError:
            # Neither a WAV's pad byte nor the tags between joined MP3 files are damage.
            self._lost |= packet.size > 1 and not headers.is_tag(bytes(packet))
            return []

    def _open_next_link(self) -> bool:
        """FFmpeg stops where a chained Ogg file changes its codec, rate or channels."""
        if self._header.magic != b"OggS":
            return False
        if offset := headers.find(self._file, OGG_FIRST_PAGE, self._last_packet + 1):
            self._container.close()
            with suppress(InputError):
                self._container = _open(self._file, self.name, offset=offset)
                self._stream = _sound_track(self._container, self.name)
                self._last_packet = offset
                return True
        return False

    def _steady_frames(self) -> Iterator[av.AudioFrame]:
        """The frames at the file's rate, with one warning if any are missing between them."""
        rate = self.info.sample_rate
        position, strays, due, warned = 0, 0, math.inf, False
        for frame in self._frames:
            if frame.sample_rate != rate:
                strays, self._lost = strays + 1, True
                if strays <= MAX_STRAY_FRAMES:
                    continue
                raise InputError(
                    f"{self.name} changes from {rate} Hz to {frame.sample_rate} Hz at "
                    f"{position / rate:.3f} s. Split it there, or convert it to one rate."
                )
            time = math.nan if frame.time is None else frame.time
            if (self._lost or time > due + MAX_GAP_SECONDS) and not warned:
                self.warn(DAMAGED, position)
                warned = True
            strays, self._lost, due = 0, False, time + frame.samples / rate
            position += frame.samples
            yield frame
        flaw = headers.CUT_SHORT if self._ends_early(position) else self._header.flaw
        if flaw and not warned:
            self.warn(flaw, position)

    def _gather(self, stop: int) -> Iterator[Samples]:
        """Join frames, which are a few hundred samples long, into blocks."""
        step = block_length(self.info.channels)
        pending: list[Samples] = []
        position = handed_on = 0
        try:
            for frame in self._steady_frames():
                pending.append(self._samples(frame))
                position += frame.samples
                if position >= min(handed_on + step, stop):
                    yield np.concatenate(pending, axis=1)
                    pending, handed_on = [], position
        except InputError:
            if pending:  # A span that ends before the fault still needs these.
                yield np.concatenate(pending, axis=1)
            raise
        if pending:
            yield np.concatenate(pending, axis=1)

    def _samples(self, frame: av.AudioFrame) -> Samples:
        channels = frame.layout.nb_channels
        array = frame.to_ndarray()
        samples = to_float(array if frame.format.is_planar else array.reshape(-1, channels).T)
        if channels == self.info.channels:
            return samples
        # Joined files and broadcasts change between mono, stereo and surround.
        return np.broadcast_to(samples.mean(axis=0), (self.info.channels, frame.samples))

    def _ends_early(self, samples: int) -> bool:
        container = self.info.container
        if self._lost or (container == "ogg" and headers.ogg_ends_mid_page(self._file)):
            return True
        if container == "mp3":
            stated = headers.mp3_lacks_bytes(self._file, self._first_packet)
        else:
            stated = container in STATE_THEIR_LENGTH and bool(self._stream.duration)
        slack = max(SLACK_SAMPLES, SLACK_SECONDS * self.info.sample_rate)
        missing = (self.info.samples or 0) - samples
        return stated and missing > (0 if container == "flac" else slack)


def _open(
    file: BinaryIO, name: str, *, endless: bool = False, offset: int = 0
) -> av.container.InputContainer:
    """FFmpeg gets a descriptor, so no name is taken for a protocol or as a hint of the format."""
    # Told that it is a pipe, FFmpeg does not search the rest of an endless WAV for chunks.
    protocol = "pipe" if endless else "fd"
    options = {
        "fd": str(file.fileno()),
        "protocol_whitelist": protocol,
        "format_whitelist": DEMUXERS,
        "skip_initial_bytes": str(offset),
    }
    if endless:
        options["ignore_length"] = "1"
    file.seek(0)
    try:
        container = av.open(f"{protocol}:", "r", container_options=options, **ANY_TAGS)
        return cast(av.container.InputContainer, container)
    except av.FFmpegError as error:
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
