"""Runs TFLite models on LiteRT. The argument is `reference`, `builtin`, a delegate's library or empty."""

from __future__ import annotations

import ctypes
import importlib
import importlib.util
import os
import re
import sys
from typing import Any, NamedTuple

from boardcheck_worker import Model, Port, Request, Unusable, refuse, serve, setting, timed
from runtime_tools import IS_ARMV7, install_advice, kernel_drivers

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


def settled_shapes(interpreter: Any, request: Request) -> list[list[int]]:
    inputs, shapes = interpreter.get_input_details(), []
    for details in inputs:
        # The file stores a 1 for an open size, unless the exporter knew a better one.
        declared = [
            None if signed < 0 and (axis == 0 or size <= 1) else int(size)
            for axis, (size, signed) in enumerate(zip(details["shape"], details["shape_signature"]))
        ]
        shapes.append(request.settle(details["name"], declared, len(inputs) == 1))
    return shapes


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
                raise Unusable(
                    f"cannot load the delegate {device} ({error}): after `litert:`, give `reference`, "
                    "`builtin`, `gpu`, `npu` or the path of an external delegate on the machine that runs "
                    f"the model. {setting('env')} sets the variables that it needs"
                ) from None
            self.library = loaded_file(library)
        elif request.options:
            self.notes = [f"{setting('compute-option')} has no effect on LiteRT without a delegate"]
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
        self.resets_in_place = not self.has_resources
        if self.delegates:
            if self.stateful:
                self.resets_in_place = self.can_reset_in_place()
            else:
                self.warm_up()
            self.versions = kernel_drivers()
        if self.stateful:
            self.reset()

    def can_reset_in_place(self) -> bool:
        """LiteRT has no call that resets resource variables, and a delegate may keep the state itself."""
        import numpy

        random = numpy.random.RandomState(0)
        inputs = [random.randint(0, 100, port.shape).astype(port.dtype) for port in self.inputs]

        def answers() -> list[list[bytes]]:
            return [[output.tobytes() for output in self.invoke(inputs)[0]] for _ in range(4)]

        if self.has_run:
            self.start()
        try:
            fresh = answers()
            self.interpreter.reset_all_variables()
            # State that leaves no trace in the answers proves nothing.
            return not self.has_resources and fresh[0] != fresh[-1] and answers() == fresh
        except RuntimeError:
            return False

    def start(self) -> bool:
        """Makes the interpreter, and tells whether an input had to be resized."""
        # The last one lets go of its device first.
        self.interpreter: Any = None
        self.has_run = self.is_stale = False
        if self.delegates:
            self.request.compiling()
        resolver = RESOLVERS.get(self.device, "AUTO")
        # Old releases have no choice of kernels.
        kernels = (
            {} if resolver == "AUTO" else {"experimental_op_resolver_type": self.api.OpResolverType[resolver]}
        )
        self.interpreter = interpreter = self.api.Interpreter(
            model_path=self.request.path,
            num_threads=self.request.threads,
            experimental_delegates=self.delegates,
            **kernels,
        )
        if self.delegates:
            # Now, because XNNPACK takes its share of the rest when tensors are allocated.
            self.delegated, self.fallback = placement(nodes_of(interpreter))
        inputs, resized = interpreter.get_input_details(), False
        for details, shape in zip(inputs, settled_shapes(interpreter, self.request)):
            if shape != list(details["shape"]):
                interpreter.resize_tensor_input(details["index"], shape, strict=True)
                resized = True
        interpreter.allocate_tensors()
        self.input_indices = [details["index"] for details in inputs]
        self.output_indices = [details["index"] for details in interpreter.get_output_details()]
        return resized

    def invoke(self, inputs: list[Any]) -> tuple[list[Any], int]:
        self.has_run = True
        for index, array in zip(self.input_indices, inputs):
            self.interpreter.set_tensor(index, array)
        _, nanoseconds = timed(self.interpreter.invoke)
        return [self.interpreter.get_tensor(index) for index in self.output_indices], nanoseconds

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        outputs, nanoseconds = self.invoke(inputs)
        if self.is_stale:
            # A new interpreter has the right state, but may compile. So the old one has given the time.
            timed(self.start)
            outputs, _ = self.invoke(inputs)
        return outputs, nanoseconds

    def reset(self) -> None:
        if self.resets_in_place:
            self.interpreter.reset_all_variables()
        elif self.delegates:
            self.is_stale = True
        else:
            timed(self.start)


def release(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:2]]


def main() -> None:
    device = sys.argv[1]
    is_coral = "edgetpu" in os.path.basename(device)
    coral = "Coral's libedgetpu needs tflite-runtime 2.5 from Coral's own packages, and Python 3.9 or older"
    preferred = ["tflite_runtime"] * is_coral + list(PACKAGES)
    package = next((name for name in preferred if importlib.util.find_spec(name)), "")
    if not package and is_coral:
        refuse(f"LiteRT is not installed: {coral}")
    if not package:
        # ai-edge-litert has no build for ARMv7 or Python 3.8, and tflite-runtime none after Python 3.11.
        if not IS_ARMV7 and sys.version_info[1] > 8:
            refuse(install_advice("LiteRT", "ai-edge-litert"))
        refuse(install_advice("LiteRT", "tflite-runtime 'numpy<2'" if sys.version_info[1] <= 11 else None))
    version = importlib.import_module(package).__version__
    if package == "tflite_runtime" and release(version) <= [2, 14]:
        if release(importlib.import_module("numpy").__version__) >= [2]:
            refuse(f"tflite-runtime {version} needs NumPy 1: run `{sys.executable} -m pip install 'numpy<2'`")
    api = importlib.import_module(PACKAGES[package])

    def load(request: Request) -> Model:
        if is_coral and (package, release(version)) != ("tflite_runtime", [2, 5]):
            # It shows only after a failure, since other builds of the library fit other releases.
            print(f"{coral}. It may crash with {package} {version}.", file=sys.stderr)
        return LiteRtModel(api, device, request)

    serve("litert", version + ("" if package == "ai_edge_litert" else f" ({package})"), load)


if __name__ == "__main__":
    main()
