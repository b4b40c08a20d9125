import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx.helper import make_graph, make_model, make_node
from onnx.numpy_helper import from_array

from audiofx.errors import InputError, UsageError
from audiofx.weights import Weights, load_weights, lstm_layers, untrained_lstm

SPELLINGS = {
    "flat": lambda kind, layer, side: f"{kind}_l{layer}{'_reverse' * (side == '_bw')}",
    "nested": lambda kind, layer, side: f"{layer}.cell{side}.{kind}",
}


def framework_order(gates):
    i, o, f, c = np.split(gates, 4)
    return np.concatenate([i, f, c, o])


def state_dict(layers, prefix="", spell=SPELLINGS["flat"]):
    tensors = {}
    for index, layer in enumerate(layers):
        sides = ["_fw", "_bw"] if len(layer.W) == 2 else [""]
        for side, w, r, b in zip(sides, layer.W, layer.R, layer.B, strict=True):
            kinds = ["weight_ih", "weight_hh", "bias_ih", "bias_hh"]
            for kind, values in zip(kinds, [w, r, *np.split(b, 2)], strict=True):
                tensors[prefix + spell(kind, index, side)] = framework_order(values)
    return tensors


def stack(layers=2, bidirectional=False, seed=0):
    return untrained_lstm(3, 2, layers, bidirectional, seed)


@given(
    layers=st.sampled_from([1, 2, 11]),
    bidirectional=st.booleans(),
    prefix=st.sampled_from(["", "lstm.", "module.0.rnn."]),
    spellings=st.sets(st.sampled_from(list(SPELLINGS)), min_size=1),
)
def test_every_spelling_gives_the_same_layers(layers, bidirectional, prefix, spellings):
    expected, tensors = stack(layers, bidirectional), {}
    for spelling in spellings:
        tensors |= state_dict(expected, prefix, SPELLINGS[spelling])
    np.testing.assert_equal(lstm_layers(Weights("w", tensors), None), expected)
    np.testing.assert_equal(lstm_layers(Weights("w", tensors), prefix), expected)


@pytest.mark.parametrize("prefix", ["", "rnn.", "decoder.cell."])
def test_a_single_cell(prefix):
    tensors = state_dict(stack(1), prefix, lambda kind, layer, side: kind)
    np.testing.assert_equal(lstm_layers(Weights("w", tensors), None), stack(1))
    np.testing.assert_equal(lstm_layers(Weights("w", tensors), prefix), stack(1))


def test_missing_biases_are_zero():
    tensors = {name: value for name, value in state_dict(stack()).items() if "bias" not in name}
    expected = [layer._replace(B=0 * layer.B) for layer in stack()]
    np.testing.assert_equal(lstm_layers(Weights("w", tensors), None), expected)


def test_a_prefix_picks_one_of_several():
    weights = Weights("w", state_dict(stack(), "enc.lstm.") | state_dict(stack(seed=1), "enc2."))
    np.testing.assert_equal(lstm_layers(weights, "enc"), stack())
    np.testing.assert_equal(lstm_layers(weights, "enc2"), stack(seed=1))
    for prefix in (None, "decoder"):
        with pytest.raises(UsageError, match=r"prefix to one of: 'enc.lstm', 'enc2'"):
            lstm_layers(weights, prefix)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"weight_hr_l0": np.ones((1, 2))}, "proj_size"),
        ({"weight_ho_l0": np.ones((2, 1))}, "proj_size"),
        ({"weight_ih_l0": np.ones((6, 3)), "weight_hh_l0": np.ones((6, 2))}, "GRU"),
        ({"bias_hh_l0": np.ones(7)}, "8 rows"),
        ({"weight_hh_l0": np.array(1.0)}, "not of an LSTM"),
        ({"weight_hh_l0": None}, "lacks part of LSTM layer 0"),
        ({"weight_ih_l1": None}, "no tensor 'weight_ih_l1'"),
        ({"weight_ih_l1": np.ones((8, 5))}, "gives 2 values and the next takes 5"),
        ({"weight_hh_l0": None, "weight_hh_l1": None}, "no LSTM weights"),
    ],
)
def test_what_is_not_a_plain_lstm_is_refused(changes, message):
    changed = state_dict(stack()) | changes
    tensors = {name: values for name, values in changed.items() if values is not None}
    with pytest.raises(InputError, match=message):
        lstm_layers(Weights("w", tensors), None)


def test_untrained_layers_follow_the_seed():
    layers = untrained_lstm(5, 16, 2, True, seed=1)
    assert [layer.W.shape for layer in layers] == [(2, 64, 5), (2, 64, 32)]
    assert 0.24 < np.abs(layers[0].R).max() <= 0.25
    np.testing.assert_equal(layers, untrained_lstm(5, 16, 2, True, seed=1))
    assert not np.array_equal(layers[0].W, untrained_lstm(5, 16, 2, True, seed=2)[0].W)


def onnx_weights(folder, nodes, tensors):
    initializers = [from_array(values, name) for name, values in tensors.items()]
    onnx.save(make_model(make_graph(nodes, "g", [], [], initializers)), folder / "model")
    return load_weights(str(folder / "model"))


def two_nodes(folder, between):
    tensors = {
        f"{module}.{name}": values
        for module, layer in zip(["net.z", "net.a"], stack(2, True), strict=True)
        for name, values in zip("WRB", layer, strict=False)
    }
    names, both = list(tensors), {"direction": "bidirectional"}
    nodes = [
        make_node("LSTM", ["x", *names[:3]], ["y"], "/rnn/LSTM", **both),
        make_node(between, ["y"], ["x2"]),
        make_node("LSTM", ["x2", *names[3:]], ["y2"], "/rnn/LSTM_1", **both),
    ]
    return onnx_weights(folder, nodes, tensors)


@pytest.mark.parametrize(
    ("prefix", "chosen"),
    [(None, [0, 1]), ("rnn", [0, 1]), ("net", [0, 1]), ("/rnn/LSTM", [0]), ("net.a", [1])],
)
def test_onnx_nodes_come_in_graph_order(tmp_path, prefix, chosen):
    layers = lstm_layers(two_nodes(tmp_path, "Transpose"), prefix)
    np.testing.assert_equal(layers, [stack(2, True)[index] for index in chosen])


def test_onnx_nodes_with_arithmetic_between_them_are_not_a_stack(tmp_path):
    weights = two_nodes(tmp_path, "Relu")
    with pytest.raises(UsageError, match=r"separate LSTMs.*'/rnn/LSTM', '/rnn/LSTM_1'"):
        lstm_layers(weights, None)
    with pytest.raises(UsageError, match="no LSTM under 'other'"):
        lstm_layers(weights, "other")


def test_onnx_weights_from_constant_nodes_and_rearranged_ones(tmp_path):
    (layer,) = stack(1)
    nodes = [
        make_node("Constant", [], ["W"], value=from_array(layer.W)),
        make_node("Concat", ["top", "bottom"], ["R"], axis=1),
        make_node("LSTM", ["x", "W", "R"], ["y"], direction="reverse", input_forget=0),
    ]
    weights = onnx_weights(tmp_path, nodes, {"top": layer.R[:, :3], "bottom": layer.R[:, 3:]})
    expected = layer._replace(B=0 * layer.B, direction="reverse")
    np.testing.assert_equal(lstm_layers(weights, None), [expected])


@pytest.mark.parametrize(
    ("inputs", "attributes", "message"),
    [
        (["W", "R"], {"clip": 3.0}, "clip"),
        (["W", "R"], {"input_forget": 1}, "input_forget"),
        (["W", "R"], {"activations": ["HardSigmoid", "Tanh", "Tanh"]}, "activations"),
        (["W", "R", "", "", "", "", "ones"], {}, "peepholes"),
        (["W", "R", "", "", "expanded"], {}, "initial state"),
        (["W", "fed"], {}, "weights that the graph computes"),
    ],
)
def test_onnx_features_that_would_be_ignored_are_refused(tmp_path, inputs, attributes, message):
    (layer,) = stack(1)
    nodes = [
        make_node("Expand", ["ones", "shape"], ["expanded"]),
        make_node("LSTM", ["x", *inputs], ["y"], **attributes),
    ]
    weights = onnx_weights(tmp_path, nodes, {"W": layer.W, "R": layer.R, "ones": np.ones(2)})
    with pytest.raises(InputError, match=message):
        lstm_layers(weights, None)
