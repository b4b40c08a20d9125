import pytest

from audiofx.audio import AudioOptions
from audiofx.errors import UsageError


def test_options_as_people_type_them():
    options = AudioOptions.parse({"Sample-Rate": "16000", "channels": "1", "start": "1e-1"})
    assert (options.target_rate, options.channels, options.start) == (16_000, 1, 0.1)
    assert AudioOptions.parse({"sample_rate": "Native"}).target_rate is None


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"sample_rate": 0}, "sample_rate is 0"),
        ({"sample_rate": 10**7}, "2000000"),
        ({"channels": "left"}, "'mean' or 'each'"),
        ({"channels": -1}, "channels is -1"),
        ({"start": -1}, "start is -1"),
        ({"duration": 0}, "duration is 0"),
        ({"duration": float("inf")}, "duration is inf"),
        ({"segment_hop": 1}, "segment_hop needs segment"),
        ({"segment_tail": "drop"}, "segment_tail needs segment"),
        ({"raw": "s16le"}, "Set input_rate"),
        ({"input_rate": 8000}, "use sample_rate"),
    ],
)
def test_wrong_options(values, message):
    with pytest.raises(UsageError, match=message):
        AudioOptions.parse(values)
