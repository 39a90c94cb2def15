"""Runs TFLite models on LiteRT. The argument is `reference`, `builtin`, a delegate's library or empty."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import sys
from typing import Any, NamedTuple

from boardcheck_worker import Model, Port, Request, refuse, serve, timed

# Each package that has the interpreter, with its module. The first that is installed is used.
PACKAGES = {
    "ai_edge_litert": "ai_edge_litert.interpreter",
    "tflite_runtime": "tflite_runtime.interpreter",
    "tensorflow": "tensorflow.lite.python.interpreter",
}
RESOLVERS = {"": "AUTO", "reference": "BUILTIN_REF", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}


class Node(NamedTuple):
    operator: str
    inputs: list[int]
    outputs: list[int]


def nodes_of(interpreter: Any) -> list[Node]:
    """The model's operators, and after them a DELEGATE for each part that a delegate took."""
    graph = interpreter._interpreter
    return [
        Node(graph.NodeName(index), list(graph.NodeInputs(index)), list(graph.NodeOutputs(index)))
        for index in range(graph.NumNodes())
    ]


def placement(nodes: list[Node]) -> tuple[list[str], list[str]]:
    """The operators that lie between a DELEGATE's inputs and its outputs, and the others."""
    own = [node for node in nodes if node.operator != "DELEGATE"]
    producers = {tensor: index for index, node in enumerate(own) for tensor in node.outputs}
    taken: set[int] = set()
    for part in nodes[len(own) :]:
        tensors = list(part.outputs)
        while tensors:
            tensor = tensors.pop()
            if tensor not in part.inputs and tensor in producers and producers[tensor] not in taken:
                taken.add(producers[tensor])
                tensors += own[producers[tensor]].inputs
    return (
        [node.operator for index, node in enumerate(own) if index in taken],
        [node.operator for index, node in enumerate(own) if index not in taken],
    )


def loaded_file(library: str) -> str | None:
    """The file behind a name that the dynamic loader has found."""
    if "/" in library:
        return library
    with open("/proc/self/maps") as maps:
        mapped = [line.split(None, 5)[-1].strip() for line in maps]
    # The name is usually a link to a file with a longer version.
    stem = library.partition(".so")[0] + ".so"
    return next((path for path in mapped if os.path.basename(path).startswith(stem)), None)


def port(details: dict[str, Any]) -> Port:
    shape = [int(size) for size in details["shape"]]
    return Port(details["name"], details["dtype"], shape, *details["quantization"])


class LiteRtModel(Model):
    def __init__(self, api: Any, device: str, request: Request) -> None:
        self.api, self.device, self.request = api, device, request
        self.delegates = []
        if device not in RESOLVERS:
            library = os.path.abspath(device) if os.path.exists(device) else device
            try:
                # LiteRT would bury a failure here under a traceback of its own.
                _ = ctypes.CDLL(library).tflite_plugin_create_delegate
                self.delegates.append(api.load_delegate(library, request.options))
            except (OSError, AttributeError, ValueError) as error:
                raise ValueError(
                    f"cannot load the delegate {device} ({error}): after `litert:`, give `reference`, "
                    "`builtin` or the path of an external delegate on the machine that runs the model"
                ) from None
            self.library = loaded_file(library)
        elif request.options:
            self.notes = ["--compute-option has no effect on LiteRT without a delegate"]
        resized = self.start()

        nodes = nodes_of(self.interpreter)
        if device == "":
            self.delegated, self.fallback = placement(nodes)
        operators = {node.operator for node in nodes}
        self.has_resources = "VAR_HANDLE" in operators
        recurrent = any(operator.endswith(("LSTM", "RNN", "SVDF")) for operator in operators)
        self.stateful = self.has_resources or recurrent
        self.inputs = [port(details) for details in self.interpreter.get_input_details()]
        is_shapeless = any(not len(details["shape"]) for details in self.interpreter.get_output_details())
        if resized or is_shapeless or operators & {"WHILE", "IF"}:
            # Some shapes are known only once the model has run.
            self.infer(self.zeros())
        self.outputs = [port(details) for details in self.interpreter.get_output_details()]
        if self.stateful:
            self.reset()

    def start(self) -> bool:
        """Makes the interpreter, and tells whether an input had to be resized."""
        # The last one lets go of its device first.
        self.interpreter: Any = None
        self.interpreter = interpreter = self.api.Interpreter(
            model_path=self.request.path,
            num_threads=self.request.threads,
            experimental_delegates=self.delegates,
            experimental_op_resolver_type=self.api.OpResolverType[RESOLVERS.get(self.device, "AUTO")],
        )
        if self.delegates:
            # Now, because XNNPACK takes its share of the rest when tensors are allocated.
            self.delegated, self.fallback = placement(nodes_of(interpreter))
        inputs, resized = interpreter.get_input_details(), False
        for details in inputs:
            stored = [int(size) for size in details["shape"]]
            # The file stores a 1 for an open size, unless the exporter knew a better one.
            declared = [
                None if signed < 0 and (axis == 0 or size <= 1) else size
                for axis, (size, signed) in enumerate(zip(stored, details["shape_signature"]))
            ]
            shape = self.request.settle(details["name"], declared, len(inputs) == 1)
            if shape != stored:
                interpreter.resize_tensor_input(details["index"], shape, strict=True)
                resized = True
        interpreter.allocate_tensors()
        self.input_indices = [details["index"] for details in inputs]
        self.output_indices = [details["index"] for details in interpreter.get_output_details()]
        return resized

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        for index, array in zip(self.input_indices, inputs):
            self.interpreter.set_tensor(index, array)
        _, nanoseconds = timed(self.interpreter.invoke)
        return [self.interpreter.get_tensor(index) for index in self.output_indices], nanoseconds

    def reset(self) -> None:
        # LiteRT has no call that resets resource variables, or the state inside a delegate.
        if self.has_resources or self.delegates:
            self.start()
        else:
            self.interpreter.reset_all_variables()


def main() -> None:
    package = next((name for name in PACKAGES if importlib.util.find_spec(name)), "")
    if not package:
        refuse(f"LiteRT is not installed: run `{sys.executable} -m pip install ai-edge-litert`")
    api = importlib.import_module(PACKAGES[package])
    version = sys.modules[package].__version__
    version += "" if package == "ai_edge_litert" else f" ({package})"
    serve("litert", version, lambda request: LiteRtModel(api, sys.argv[1], request))


if __name__ == "__main__":
    main()
