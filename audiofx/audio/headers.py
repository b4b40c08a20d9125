"""The few facts about a file that the decoders get wrong or keep to themselves."""

import os
import re
import struct
from dataclasses import dataclass
from typing import BinaryIO

WAV_MAGIC = (b"RIFF", b"RIFX", b"RF64")
WAV_MP3_TAGS = (0x50, 0x55)
MAX_WAV_CHUNKS = 1000
MAX_OGG_PAGE = 65_307


@dataclass(frozen=True)
class WavHeader:
    holds_mp3: bool = False
    cut_short: bool = False
    understated: bool = False
    """The samples go on past the stated size: a recorder died, or the file passed 4 GB."""


def read_at(file: BinaryIO, offset: int, count: int) -> bytes:
    """Read without moving the file's position, which a decoder relies on."""
    position = file.tell()
    file.seek(offset)
    found = file.read(count)
    file.seek(position)
    return found


def size_of(file: BinaryIO) -> int:
    return os.fstat(file.fileno()).st_size


def is_placeholder(size: int) -> bool:
    """Programs that write to a pipe cannot know the size, and state about 2 or 4 GB."""
    return 0x7F00_0000 <= size <= 0x8000_0100 or 0xFFFF_0000 <= size <= 0xFFFF_FFFF


def wav_header(file: BinaryIO, magic: bytes) -> WavHeader:
    """Compare the size that a WAV file states for its samples with what it holds."""
    order = ">" if magic == b"RIFX" else "<"
    offset, holds_mp3, size64 = 12, False, None
    for _ in range(MAX_WAV_CHUNKS):
        chunk = read_at(file, offset, 24).ljust(24, b"\0")
        kind, size, format_tag, data_size = struct.unpack(f"{order}4sIH6xQ", chunk)
        if kind == b"fmt ":
            holds_mp3 = format_tag in WAV_MP3_TAGS
        elif kind == b"ds64":
            size64 = data_size
        elif kind == b"data":
            size = size if size64 is None else size64
            end = offset + 8 + size
            spare = size_of(file) - end
            cut_short = spare < 0 and not is_placeholder(size)
            return WavHeader(holds_mp3, cut_short, spare > 8 and _samples_follow(file, end, order))
        elif not any(kind):
            break
        offset += 8 + size + size % 2
    return WavHeader(holds_mp3)


def _samples_follow(file: BinaryIO, end: int, order: str) -> bool:
    """Whether the bytes from `end` on are neither a chunk nor a tag."""
    spare = size_of(file) - end
    after = read_at(file, end, 9)
    for chunk in (after[:8], after[1:]):  # Not every writer pads an odd size.
        kind, size = struct.unpack(f"{order}4sI", chunk)
        if is_tag(chunk) or (re.fullmatch(rb"[\w ]{4}", kind) and size <= spare):
            return False
    # Bytes past the end of a finished RIFF chunk are padding, unless its size has overflowed.
    (riff_size,) = struct.unpack(f"{order}I", read_at(file, 4, 4))
    return spare > 4096 or riff_size < 4096 or riff_size + 8 > size_of(file)


def is_tag(data: bytes) -> bool:
    return data.startswith((b"ID3", b"TAG", b"APETAGEX", b"LYRICS"))


def mp3_states_length(file: BinaryIO, first_packet: int) -> bool:
    """Without a Xing, Info or VBRI frame before the audio, an MP3's length is only a guess."""
    frame = read_at(file, max(0, first_packet - 1500), min(first_packet, 1500))
    return re.search(rb"\0(Xing|Info|VBRI)\0", frame) is not None


def ogg_ends_mid_page(file: BinaryIO) -> bool:
    tail = read_at(file, max(0, size_of(file) - MAX_OGG_PAGE), MAX_OGG_PAGE)
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return True
    body = 27 + page[26]
    return len(page) < body + sum(page[27:body])
