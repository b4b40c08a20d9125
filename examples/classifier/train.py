"""From a labelled list to a trained classifier to one ONNX file that takes samples.

    python examples/classifier/train.py TRAIN_LIST TEST_LIST OUTPUT_FOLDER

Each list has the columns `path` and `label`. Needs torch, onnxscript and onnxruntime.
"""

import csv
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import torch
from torch.utils.data import DataLoader

import audiofx

FRONT_END = Path(__file__).with_name("front-end.yaml")
EPOCHS, AUGMENTED_COPIES = 30, 4


class Classifier(torch.nn.Module):
    """Takes `[batch, frames, bins]`, and gives the mean of its frames' logits."""

    def __init__(self, bins, classes):
        super().__init__()
        self.layers = torch.nn.Sequential(
            torch.nn.Linear(bins, 128), torch.nn.ReLU(), torch.nn.Linear(128, classes)
        )

    def forward(self, features, lengths=None):
        logits = self.layers(features)
        if lengths is None:
            return logits.mean(1)
        is_real = torch.arange(logits.shape[1]) < lengths[:, None]
        return (logits * is_real[..., None]).sum(1) / lengths[:, None]


def read_list(path):
    """Return each recording's path and label."""
    rows = list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))
    if not rows or not {"path", "label"} <= rows[0].keys():
        sys.exit(f"{path} needs rows below a header with the columns path and label.")
    return [(path.parent / row["path"], row["label"]) for row in rows]


def extract(train_list, folder):
    """Store each recording's features and some augmented copies, all with its label."""
    command = ["run", FRONT_END, train_list, "-o", folder, "--augment", str(AUGMENTED_COPIES)]
    subprocess.run([sys.executable, "-m", "audiofx", *command], check=True)
    return audiofx.Dataset(folder)


def train(network, data, classes):
    batches = audiofx.LengthBatches(data.lengths, max_frames=4000)
    loader = DataLoader(data, batch_sampler=batches, collate_fn=audiofx.collate)
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01)
    for epoch in range(EPOCHS):
        batches.set_epoch(epoch)
        for batch in loader:
            logits = network(torch.as_tensor(batch["features"]), torch.as_tensor(batch["lengths"]))
            targets = torch.tensor([classes.index(label) for label in batch["labels"]["label"]])
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(logits, targets).backward()
            optimizer.step()
    network.eval()


def export(network, bins, out):
    """Write the network, and then one file of the front end, the network and a softmax."""
    open_axes = dict.fromkeys([0, 1], torch.export.Dim.DYNAMIC)
    example, weights = torch.zeros(2, 100, bins), str(out / "network.onnx")
    torch.onnx.export(network, (example,), weights, dynamic_shapes=[open_axes], verbose=False)
    config = {"extends": str(FRONT_END), "stages": [{"model": {"weights": weights}}, "softmax"]}
    return audiofx.Pipeline.from_dict(config).export_onnx(out / "classifier.onnx").path


def test(network, model_path, recordings, classes):
    """Give samples to the file, and to the network behind the front end as a torch module."""
    session = onnxruntime.InferenceSession(model_path)
    front_end = audiofx.Pipeline.load(FRONT_END).to_torch()
    right = 0
    for path, label in recordings:
        samples, _ = audiofx.read_audio(path, sample_rate=16000)
        (deployed,) = session.run(None, {"audio": samples[None]})
        with torch.no_grad():
            trained = network(*front_end(torch.from_numpy(samples[None]))).softmax(1)
        np.testing.assert_allclose(deployed, trained, rtol=0, atol=1e-4)
        right += classes[deployed.argmax()] == label
    print(f"{model_path} gives torch's answers, and {right} of {len(recordings)} are right.")


def main(train_list, test_list, out):
    torch.manual_seed(0)
    read_list(train_list)  # to refuse a wrong header before any work is done
    test_recordings = read_list(test_list)
    data = extract(train_list, out / "features")
    classes = sorted({item["labels"]["label"] for item in data})
    bins = data[0]["features"].shape[1]
    network = Classifier(bins, len(classes))
    train(network, data, classes)
    print("The outputs are the probabilities of:", ", ".join(classes))
    test(network, export(network, bins, out), test_recordings, classes)


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    main(*map(Path, sys.argv[1:]))
