"""Runs models on onnxruntime or OpenVINO for tests/conformance/sessions.py. Needs no audiofx."""

import json
import sys
from base64 import b64decode, b64encode

import numpy as np


def encode(array):
    return array.dtype.name, array.shape, b64encode(array.tobytes()).decode()


def decode(dtype, shape, text):
    return np.frombuffer(b64decode(text), dtype).reshape(shape).copy()


def load_onnxruntime(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
    return onnxruntime.__version__, lambda feeds: session.run(None, feeds)


def load_openvino(path):
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": 1}
    model = openvino.Core().compile_model(path, "CPU", options)
    return openvino.__version__.split("-")[0], lambda feeds: model(feeds).to_tuple()


def serve(load):
    for request in map(json.loads, sys.stdin):
        try:
            if "model" in request:
                version, run = load(request["model"])
                reply = {"version": version}
            else:
                feeds = {name: decode(*tensor) for name, tensor in request["feeds"].items()}
                reply = {"outputs": [encode(array) for array in run(feeds)]}
        except Exception as error:
            reply = {"error": str(error)}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    serve({"onnxruntime": load_onnxruntime, "OpenVINO": load_openvino}[sys.argv[1]])
