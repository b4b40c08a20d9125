"""Reading a user's ONNX file, and the data beside it."""

import pickle
import shutil

import numpy as np
import onnx
import pytest
from safetensors.numpy import save

from audiofx.errors import InputError
from audiofx.weights.model_file import load_model
from tests.models import LOGMEL, TENSORS, classified, model_of, model_stage
from tests.support import RATE, assert_close, pipeline, speech

WHOLE = model_of("classifier").SerializeToString()


def save_apart(folder, **entries):
    """Save the classifier with its matrix in `data.bin`, and describe that with these entries."""
    folder.mkdir(exist_ok=True)
    model = model_of("classifier")
    (tensor,) = model.graph.initializer
    (folder / "data.bin").write_bytes(tensor.raw_data)
    tensor.ClearField("raw_data")
    tensor.data_location = tensor.EXTERNAL
    for key, value in {"location": "data.bin", **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    (folder / "model.onnx").write_bytes(model.SerializeToString())
    return str(folder / "model.onnx")


def assert_classifies(source):
    pipe = pipeline(*LOGMEL, {"model": {"weights": source}})
    assert_close(pipe.run(speech()), classified(pipeline(*LOGMEL).run(speech())))


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data_changes_neither_result_nor_hash(one_file, tmp_path):
    whole, apart = tmp_path / "whole.onnx", tmp_path / "apart.onnx"
    whole.write_bytes(WHOLE)
    options = {"save_as_external_data": True, "all_tensors_to_one_file": one_file}
    onnx.save(model_of("classifier"), apart, size_threshold=0, **options)
    assert apart.stat().st_size < whole.stat().st_size
    assert_classifies(str(apart))
    assert load_model(str(apart)).sha256 == load_model(str(whole)).sha256


def test_the_hash_covers_external_data(tmp_path):
    source = save_apart(tmp_path)
    before = load_model(source).sha256
    (tmp_path / "data.bin").write_bytes((2 * TENSORS["matrix"]).tobytes())
    assert load_model(source).sha256 != before


def test_data_may_lie_in_a_subfolder(tmp_path):
    source = save_apart(tmp_path, location="tensors/data.bin")
    (tmp_path / "tensors").mkdir()
    shutil.move(tmp_path / "data.bin", tmp_path / "tensors")
    assert_classifies(source)


def test_a_download_caches_links_are_followed(tmp_path):
    save_apart(tmp_path / "blobs")
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "data.bin"):
        (tmp_path / "snapshot" / name).symlink_to(tmp_path / "blobs" / name)
    assert_classifies(str(tmp_path / "snapshot" / "model.onnx"))


def test_a_hubs_model_brings_its_data(tmp_path, monkeypatch):
    save_apart(tmp_path / "onnx")
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda _, name, **__: tmp_path / name)
    assert_classifies("hf://me/repo/onnx/model.onnx")


@pytest.mark.parametrize(
    "location",
    ["../other/data.bin", "..\\other\\data.bin", "{other}/data.bin", "file-link", "link/data.bin"],
)
def test_data_outside_the_folder_is_refused(location, tmp_path):
    other, own = tmp_path / "other", tmp_path / "own"
    save_apart(other)
    source = save_apart(own, location=location.format(other=other))
    (own / "file-link").symlink_to(other / "data.bin")
    (own / "link").symlink_to(other)
    with pytest.raises(InputError, match="outside its folder"):
        load_model(source)


@pytest.mark.parametrize("place", ["attribute", "subgraph", "function", "sparse"])
def test_outside_data_is_found_at_any_depth(place, tmp_path):
    save_apart(tmp_path)
    source = save_apart(tmp_path / "own", location="../data.bin")
    (tensor,) = onnx.load(source, load_external_data=False).graph.initializer
    model = model_of("classifier")
    holders = {
        "attribute": lambda: model.graph.node[0].attribute.add().t,
        "subgraph": lambda: model.graph.node[0].attribute.add().g.initializer.add(),
        "function": lambda: model.functions.add().node.add().attribute.add().t,
        "sparse": lambda: model.graph.sparse_initializer.add().values,
    }
    holders[place]().CopyFrom(tensor)
    (tmp_path / "own" / "model.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match="outside its folder"):
        load_model(source)


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"location": "absent.bin"}, "'absent.bin', which is missing"),
        ({"length": 241}, "does not lie inside data.bin"),
        ({"offset": -4}, "does not lie inside data.bin"),
        ({"offset": "far"}, "does not lie inside data.bin"),
    ],
)
def test_damaged_data_is_named(entries, message, tmp_path):
    with pytest.raises(InputError, match=message):
        load_model(save_apart(tmp_path, **entries))


def test_too_much_data_is_refused(tmp_path, monkeypatch):
    source = save_apart(tmp_path)
    limit = (tmp_path / "model.onnx").stat().st_size + 100
    monkeypatch.setattr("audiofx.weights.model_file.MAX_BYTES", limit)
    with pytest.raises(InputError, match="the most that one ONNX file can hold"):
        load_model(source)


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not an ONNX model"),
        (WHOLE[:-30], "not an ONNX model, or is damaged"),
        (pickle.dumps(TENSORS), "not an ONNX model"),
        (save({"weight": np.ones(3, "f4")}), "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=["empty", "cut", "pickle", "safetensors", "lfs"],
)
def test_a_file_that_is_no_model_is_named(contents, message, tmp_path):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(InputError, match=f"model.onnx is .*{message}"):
        load_model(str(tmp_path / "model.onnx"))


@pytest.mark.parametrize(
    ("name", "message"),
    [("absent.onnx", "does not exist"), (".", "is a folder"), ("ge2e", "is not an ONNX model")],
)
def test_a_source_that_is_no_file_is_named(name, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=message):
        load_model(name)


def test_the_extension_does_not_matter(tmp_path):
    (tmp_path / "model.txt").write_bytes(WHOLE)
    assert_classifies(str(tmp_path / "model.txt"))


def test_a_custom_operator_is_refused(tmp_path):
    text = "(float[batch, 12] x) => (float[batch, 12] y) { y = com.example.Secret(x) }"
    stage = model_stage(tmp_path, model_of(text, imports=', "com.example": 1'))
    with pytest.raises(InputError, match=r"loads no custom operator library.*Secret"):
        pipeline(*LOGMEL, stage).plan(RATE)
