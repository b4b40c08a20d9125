"""Loads trained weights from a file, a model hub or by name, into each layer's layout."""

from audiofx.weights.constants import stored_filterbank, stored_window
from audiofx.weights.layers import (
    conv_weights,
    layer_norm_weights,
    linear_weights,
    upsample_weights,
)
from audiofx.weights.lstm import lstm_layers, untrained_lstm
from audiofx.weights.sources import is_local, load_weights
from audiofx.weights.tensors import LstmLayer, Weights

__all__ = [
    "LstmLayer",
    "Weights",
    "conv_weights",
    "is_local",
    "layer_norm_weights",
    "linear_weights",
    "load_weights",
    "lstm_layers",
    "stored_filterbank",
    "stored_window",
    "untrained_lstm",
    "upsample_weights",
]
