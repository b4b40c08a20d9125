import io
import os

import numpy as np
import pytest
import soundfile

from audiofx import read_audio
from audiofx.errors import AudioFxWarning, OutputError, UsageError
from audiofx.storage.formats.wav import wav_header, write_wav

pytestmark = pytest.mark.filterwarnings("error")


def written(blocks, channels=1, subtype="PCM_16"):
    file = io.BytesIO()
    length = sum(block.shape[1] for block in blocks)
    write_wav(file, blocks, 8000, (channels, length), subtype)
    return io.BytesIO(file.getvalue())


@pytest.mark.parametrize("subtype", ["PCM_16", "PCM_24", "PCM_32", "FLOAT"])
def test_every_16_bit_value_comes_back(subtype):
    stereo = np.arange(-32_768, 32_768, dtype=np.float32).reshape(2, -1) / 32_768
    with soundfile.SoundFile(written(np.split(stereo, [0, 7], axis=1), 2, subtype)) as sound:
        assert (sound.samplerate, sound.subtype) == (8000, subtype)
        np.testing.assert_array_equal(sound.read().T, stereo)


def test_rounding_and_clipping():
    block = np.array([[1.5, -2, 1, 0.9 / 32_768, -0.4 / 32_768]])
    with pytest.warns(AudioFxWarning, match="Clipped 2 sample"):
        samples, _ = soundfile.read(written([block]), dtype="int16")
    assert samples.tolist() == [32_767, -32_768, 32_767, 1, 0]


def test_writing_to_a_pipe():
    reader, writer = os.pipe()
    with open(writer, "wb") as pipe:
        write_wav(pipe, [np.full((1, 3), 0.5)], 8000, (1, 3), "PCM_24")
    with open(reader, "rb") as pipe:
        assert soundfile.read(io.BytesIO(pipe.read()))[0].tolist() == [0.5] * 3


def test_past_4_gb_the_header_states_the_whole_length(tmp_path):
    path, length = tmp_path / "long.wav", 8000 * 140_000
    with path.open("wb") as file:
        file.write(wav_header(8000, (2, length), "PCM_16"))
        file.seek(4 * (length - 1), os.SEEK_CUR)  # a hole, which takes no room
        file.write(np.array([8192, -16_384], "<i2").tobytes())
    with soundfile.SoundFile(path) as sound:
        assert (sound.format, sound.frames) == ("RF64", length)
        sound.seek(length - 1)
        assert sound.read().tolist() == [[0.25, -0.5]]
    last_second, _ = read_audio(path, start=139_999, channels="each")
    assert last_second.shape == (2, 8000) and last_second[:, -1].tolist() == [0.25, -0.5]


def test_refusals():
    with pytest.raises(OutputError, match="NaN"):
        written([np.array([[np.nan]])])
    with pytest.raises(UsageError, match="Did you mean 'PCM_16'"):
        written([], subtype="PCM16")
