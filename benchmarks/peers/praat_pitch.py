"""SOURCE TARGET: Praat's pitch and its strength, with the defaults."""

import sys

import numpy as np
import parselmouth

source, target = sys.argv[1:]
pitch = parselmouth.Sound(source).to_pitch().selected_array
np.save(target, np.column_stack([pitch["frequency"], pitch["strength"]]))
