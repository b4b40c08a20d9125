import numpy as np

from audiofx import ops


def test_lists_are_mapped_and_arrays_are_passed_whole():
    clips = [np.ones(1), np.ones(3)]
    scaled = ops.sequence_map(clips, np.array([2.0]), body=np.multiply)
    assert [clip.tolist() for clip in scaled] == [[2], [2, 2, 2]]


def test_several_outputs_become_several_lists():
    assert ops.sequence_map([7, 9], [2, 4], body=divmod) == ([3, 2], [1, 1])


def test_an_empty_sequence_stays_empty():
    assert ops.sequence_map([], body=np.negative) == []
