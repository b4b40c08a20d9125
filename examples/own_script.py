import runpy

import numpy as np

import audiofx
from audiofx.extend import RowStage


class SoftClip(RowStage):
    takes = "samples"

    def apply(self, x):
        return np.tanh(x)


audiofx.register_stage("own_soft_clip", SoftClip)

if __name__ == "__main__":
    runpy.run_module("audiofx", run_name="__main__")
