"""Runs ONNX models on ONNX Runtime. The argument is an execution provider's name, or empty."""

from __future__ import annotations

import json
import os
import sys
import tempfile
from typing import Any

from boardcheck_worker import Model, Port, Request, refuse, serve, timed

# Linux builds send telemetry unless this is set when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

try:
    import numpy
    import onnxruntime
except ModuleNotFoundError:
    refuse(f"ONNX Runtime is not installed: run `{sys.executable} -m pip install onnxruntime`")

SUFFIX = "ExecutionProvider"
CPU = "CPU" + SUFFIX
# Options that start so are the session's. The others are the provider's.
SESSION_KEYS = ("session.", "ep.", "optimization.", "mlas.")


def find_provider(typed: str) -> str:
    available = onnxruntime.get_available_providers()
    for provider in available:
        if typed.lower() in (provider.lower(), provider[: -len(SUFFIX)].lower()):
            return str(provider)
    raise ValueError(
        f"this ONNX Runtime has no provider '{typed}': choose from {', '.join(available)}, "
        "or install a build that has it"
    )


def dtype_of(declared: str) -> Any:
    """NumPy's type for a tensor of numbers or for ZipMap's scores, and otherwise None."""
    name = declared.rstrip(")").rpartition("(")[2]
    is_scores = declared.startswith("seq(map(")
    if name == "string" or not (is_scores or declared.startswith("tensor(")):
        return None
    return numpy.dtype({"float": "float32", "double": "float64"}.get(name, name))


class OnnxModel(Model):
    def __init__(self, provider: str, request: Request) -> None:
        self.provider = find_provider(provider or CPU)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = request.threads
        for key in [key for key in request.options if key.startswith(SESSION_KEYS)]:
            settings.add_session_config_entry(key, request.options.pop(key))
        if self.provider == CPU:
            if request.options:
                raise ValueError(
                    f"ONNX Runtime has no option '{min(request.options)}' on the CPU: "
                    f"a session's options start with {' or '.join(SESSION_KEYS)}"
                )
            self.start(request, settings)
        else:
            self.start_and_place(request, settings)

    def start(self, request: Request, settings: Any) -> None:
        providers = [(self.provider, request.options)]
        self.session = onnxruntime.InferenceSession(request.path, settings, providers, enable_fallback=False)
        self.session.disable_fallback()
        inputs = self.session.get_inputs()
        self.inputs = [self.input_port(node, request, len(inputs) == 1) for node in inputs]
        outputs = [node for node in self.session.get_outputs() if dtype_of(node.type) is not None]
        self.outputs = [Port(node.name, dtype_of(node.type), node.shape) for node in outputs]
        # What a file declares for an output is often open, and sometimes wrong.
        for port, array in zip(self.outputs, self.infer(self.zeros())[0]):
            port.shape = array.shape

    def start_and_place(self, request: Request, settings: Any) -> None:
        """Every version of ONNX Runtime names each node's provider in its profile."""
        with tempfile.TemporaryDirectory() as folder:
            settings.enable_profiling = True
            settings.profile_file_prefix = os.path.join(folder, "profile")
            self.start(request, settings)
            with open(self.session.end_profiling()) as profile:
                events = [event for event in json.load(profile) if "provider" in event.get("args", {})]
        nodes = {event["name"]: event["args"] for event in events}.values()
        self.delegated = [node["op_name"] for node in nodes if node["provider"] == self.provider]
        self.fallback = [node["op_name"] for node in nodes if node["provider"] != self.provider]

    @staticmethod
    def input_port(node: Any, request: Request, only_input: bool) -> Port:
        dtype = dtype_of(node.type)
        if dtype is None:
            raise ValueError(
                f"the input '{node.name}' is {node.type}: export the model with numbers as inputs"
            )
        declared = [size if isinstance(size, int) and size > 0 else None for size in node.shape]
        return Port(node.name, dtype, request.settle(node.name, declared, only_input))

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        feed = {port.name: array for port, array in zip(self.inputs, inputs)}
        values, nanoseconds = timed(self.session.run, [port.name for port in self.outputs], feed)
        arrays = [
            numpy.array([list(row.values()) for row in value], port.dtype)
            if isinstance(value, list)
            else value
            for port, value in zip(self.outputs, values)
        ]
        return arrays, nanoseconds


if __name__ == "__main__":
    serve("onnxruntime", onnxruntime.__version__, lambda request: OnnxModel(sys.argv[1], request))
