import pytest
import torch
from torch.utils.data import DataLoader

from audiofx.corpus.run import CorpusRun, RunOptions
from audiofx.pipeline import Pipeline
from audiofx.storage import FeatureSet
from audiofx.storage.formats import FORMATS


@pytest.mark.filterwarnings("error:The given NumPy array is not writable")
@pytest.mark.parametrize(
    ("format", "start"), [*((format, "fork") for format in FORMATS), ("parquet", "spawn")]
)
def test_a_feature_set_serves_a_dataloaders_workers(samples, tmp_path, format, start):
    pipeline = Pipeline.load("whisper", {"output.format": format})
    CorpusRun(pipeline, [str(samples / "speech")], tmp_path, RunOptions()).run(lambda _: None)
    features = FeatureSet(tmp_path)
    ids = list(features)
    features[ids[0]]  # The parent has read before it forks.
    loader = DataLoader(
        features, sampler=ids, batch_size=None, num_workers=2, multiprocessing_context=start
    )
    assert len(ids) == 6
    for key, found in zip(ids, loader, strict=True):
        assert torch.equal(found, torch.from_numpy(pipeline.run(samples / f"speech/{key}.flac")))
