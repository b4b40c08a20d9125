"""Other runtimes, each in a process of its own, behind the interface of an onnxruntime session.

A message is one line of JSON. `{"model": path}` loads a model and `{"feeds": tensors}` runs it.
A tensor is `[type, shape, base64]`.
"""

import json
import subprocess
from types import SimpleNamespace

import onnx

from audiofx.export.model import signature
from tests.conformance.runtimes.serve import decode, encode


class Runtime:
    def __init__(self, name, command, folder):
        self.name, self._command, self._path = name, command, folder / "model.onnx"
        self._process = None

    def load(self, model):
        if self._process is None or self._process.poll() is not None:  # a crash fails one test
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(self._command, stdin=pipe, stdout=pipe, text=True)
        onnx.save(model, self._path)
        self._graph = model.graph
        self.version = self._ask(model=str(self._path))["version"]
        return self

    def run(self, names, feeds):
        reply = self._ask(feeds={name: encode(array) for name, array in feeds.items()})
        return [decode(*tensor) for tensor in reply["outputs"]]

    def get_inputs(self):
        return _ports(self._graph.input)

    def get_outputs(self):
        return _ports(self._graph.output)

    def close(self):
        if self._process:
            self._process.communicate()

    def _ask(self, **request):
        print(json.dumps(request), file=self._process.stdin, flush=True)
        if not (line := self._process.stdout.readline()):
            raise RuntimeError(f"{self.name} ended with status {self._process.wait()}")
        if "error" in (reply := json.loads(line)):
            raise RuntimeError(f"{self.name}: {reply['error']}")
        return reply


def _ports(values):
    types = [onnx.TensorProto.DataType.Name(value.type.tensor_type.elem_type) for value in values]
    return [
        SimpleNamespace(name=name, shape=shape, type=f"tensor({kind.lower()})")
        for (name, shape), kind in zip(signature(values).items(), types, strict=True)
    ]
