"""Runs TFLite models through LiteRT's CompiledModel. The argument is `gpu` or `npu`."""

from __future__ import annotations

import enum
import functools
import math
import re
import sys
import typing
from typing import Any

from boardcheck_worker import Model, Request, Unusable, refuse, serve, setting, timed
from litert_worker import nodes_of, port, settled_shapes
from runtime_tools import IS_ARMV7, install_advice, kernel_drivers, printed

try:
    import ai_edge_litert
    import numpy
    from ai_edge_litert import compiled_model as api
    from ai_edge_litert import interpreter as reader
except ImportError:
    refuse(install_advice("LiteRT with CompiledModel", None if IS_ARMV7 else "--upgrade ai-edge-litert"))
if not hasattr(api, "Options"):
    refuse(f"this LiteRT is too old: run `{sys.executable} -m pip install --upgrade ai-edge-litert`")

# Stands for an operator's kind where LiteRT only counts them.
UNNAMED = "unnamed"
TRUTH = {
    "true": True,
    "1": True,
    "yes": True,
    "on": True,
    "false": False,
    "0": False,
    "no": False,
    "off": False,
}
# LiteRT names the GPU only when it first opens it.
versions: dict[str, str] = {}


def converted(text: str, kind: Any) -> Any:
    """`text` as a value of a field of LiteRT's options."""
    origin, inner = typing.get_origin(kind), typing.get_args(kind)
    if type(None) in inner:
        return converted(text, inner[0])
    if origin is dict:
        return dict(pair.split("=", 1) for pair in text.split(","))
    if origin:
        return [converted(item, inner[0]) for item in text.split(",")]
    if issubclass(kind, enum.Enum):
        return kind[text.upper()]
    return TRUTH[text.lower()] if kind is bool else kind(text)


def wanted(kind: Any) -> str:
    kind = typing.get_args(kind)[0] if type(None) in typing.get_args(kind) else kind
    if isinstance(kind, enum.EnumMeta):
        return "one of " + ", ".join(kind.__members__).lower()
    return {bool: "true or false", int: "a whole number"}.get(kind, "a list with commas")


def grouped(device: str, options: dict[str, str]) -> dict[str, dict[str, Any]]:
    """A key is a field of one of LiteRT's groups of options: `GROUP.FIELD`, or `FIELD` if that is unique."""
    groups = ["gpu"] if device == "gpu" else ["qualcomm", "intel_openvino"]
    kinds = {"environment": api.EnvironmentOptions}
    kinds.update((group, type(getattr(api.Options(), f"{group}_options"))) for group in ["cpu", *groups])
    fields = {
        (group, field): kind
        for group, holder in kinds.items()
        for field, kind in typing.get_type_hints(holder).items()
    }
    values: dict[str, dict[str, Any]] = {group: {} for group in kinds}
    for key, text in options.items():
        found = [(group, field) for group, field in fields if key in (field, f"{group}.{field}")]
        if len(found) != 1:
            choices = ", ".join(map(".".join, found or fields))
            raise Unusable(f"'{key}' is not one option of litert:{device}: choose from {choices}")
        group, field = found[0]
        try:
            values[group][field] = converted(text, fields[group, field])
        except (KeyError, ValueError):
            raise Unusable(f"the option '{key}' takes {wanted(fields[group, field])}") from None
    return values


@functools.lru_cache(maxsize=1)
def environment(**paths: str) -> Any:
    """It holds the device, which is slow to open."""
    return api.Environment.create(api.EnvironmentOptions(**paths))


def matches(pattern: str, log: list[str]) -> list[Any]:
    return [found for line in log for found in re.findall(pattern, line)]


def errors(log: list[str]) -> str:
    """LiteRT's exceptions name only source files. The reasons are in what it prints."""
    blocks = re.findall(
        r"^ERROR: (.*?)(?=^[A-Z]+: |^[IWE]\d{4} |\Z)", "\n".join(log), re.MULTILINE | re.DOTALL
    )
    reasons = (re.sub(r"(ERROR: )?\[\S+:\d+\]|Exception from \S+|└", "", block).split() for block in blocks)
    return "; ".join(dict.fromkeys(" ".join(words)[:300] for words in reasons if words))


class CompiledModel(Model):
    def __init__(self, device: str, request: Request) -> None:
        self.device, self.request, self.values = device, request, grouped(device, request.options)
        self.values["cpu"].setdefault("num_threads", request.threads)
        # CompiledModel tells neither a port's quantization nor the operators.
        described = reader.Interpreter(
            request.path, experimental_op_resolver_type=reader.OpResolverType.BUILTIN_REF
        )
        operators = [node.operator for node in nodes_of(described)]
        inputs, outputs = described.get_input_details(), described.get_output_details()
        self.inputs, self.outputs = list(map(port, inputs)), list(map(port, outputs))
        self.resized = False
        for one, shape in zip(self.inputs, settled_shapes(described, request)):
            one.shape, self.resized = shape, self.resized or shape != one.shape
        del described
        self.notes: list[str] = []
        self.is_precompiled = "DISPATCH_OP" in operators
        self.stateful, self.is_stale = "VAR_HANDLE" in operators, False

        # is_fully_accelerated() counts XNNPACK too. So the device first gets the model with no CPU beside it.
        self.accelerators = api.HardwareAccelerator[device.upper()]
        try:
            self.compile()
            self.delegated = operators
        except RuntimeError:
            self.accelerators |= api.HardwareAccelerator.CPU
            self.place(operators, self.compile())
        self.input_indices = [details["index"] for details in inputs]
        self.output_indices = [details["index"] for details in outputs]
        self.bind()
        for one, buffer in zip(self.outputs, self.output_buffers):
            one.shape = buffer.get_tensor_details()["shape"]
        self.check_buffers()
        self.warm_up()
        self.reset()
        self.versions = {**versions, **kernel_drivers()}
        if "adapterType=CPU" in versions.get("driver", ""):
            self.notes.append(f"the GPU is a software driver: {versions['driver'].split(', arch=')[0]}")

    def compile(self) -> list[str]:
        """Gives what LiteRT has printed meanwhile."""
        self.request.compiling()
        options = api.Options(self.accelerators)
        for group, values in self.values.items():
            if group != "environment" and values:
                vars(getattr(options, f"{group}_options")).update(values)
        # The last one lets go of its device first.
        self.model: Any = None
        self.buffers: tuple[Any, ...] = ()
        self.input_buffers: list[Any] = []
        self.output_buffers: list[Any] = []
        failure = None
        with printed() as log:
            try:
                shared = environment(**self.values["environment"])
                self.model, _ = timed(api.CompiledModel.from_file, self.request.path, None, shared, options)
            except RuntimeError as error:
                failure = error
        versions.update(("driver", found) for found in matches(r"Selected adapter: (.*)", log))
        if self.device == "npu":
            versions.update(("plugin", found) for found in matches(r"plugin with SDK version: (.+)", log))
        self.check_start(log)
        # If the NPU's compiler fails, LiteRT only prints that, and goes on with the CPU.
        if failure or self.device == "npu" and matches(r"Plugin errs", log):
            raise RuntimeError(errors(log) or str(failure))
        return log

    def check_start(self, log: list[str]) -> None:
        if self.device == "gpu":
            reasons = matches(
                r"(Failed to initialize \w+ environment: .*|GPU accelerator could not be .*)", log
            )
            remedy = f"install its Vulkan driver, or name that with {setting('env')} VK_ICD_FILENAMES=FILE"
        else:
            reasons = matches(r"(Failed to initialize Dispatch API.*)", log)
            if not self.is_precompiled:
                reasons += matches(r"(No compiler plugin found)", log)
            reasons += matches(r"(Could not load shared library .*)", log) if reasons else []
            remedy = (
                "install its vendor's SDK, and name LiteRT's libraries for it with the options "
                "dispatch_library_path and compiler_plugin_path"
            )
        if reasons:
            raise Unusable(f"the {self.device.upper()} does not start ({'; '.join(reasons[:2])}): {remedy}")

    def check_buffers(self) -> None:
        """An NPU's driver is first opened for these."""
        failure = None
        with printed() as log:
            try:
                self.write(self.zeros())
            except RuntimeError as error:
                failure = error
        if failure and self.device == "npu":
            raise Unusable(f"the NPU does not start ({errors(log) or failure}): install its driver")
        if failure:
            raise failure

    def place(self, operators: list[str], log: list[str]) -> None:
        """For a model that is shared with the CPU, of which LiteRT prints only counts."""
        # The main graph's comes first.
        counts = [it.replace("No", "0") for it in matches(r"(\d+|No) operations will run on the GPU", log)]
        if self.device == "npu" and matches(r"plugins were applied successfully", log):
            counts = matches(r"Partitioned subgraph<0>, selected (\d+) ops", log)
        taken = int(counts[0]) if counts else operators.count("DISPATCH_OP")
        refused = dict(pair for pair in matches(r"^(\w+): (.*?)(?:\. .*)?$", log) if pair[0] in operators)
        # Where a kind occurs several times, LiteRT may have declined only some.
        left = [kind for kind in refused if operators.count(kind) == 1]
        if not counts or not taken:
            left = [kind for kind in operators if kind != "DISPATCH_OP"]
        others = len(operators) - taken - len(left)
        self.fallback = left + [UNNAMED] * others
        self.delegated = [UNNAMED] * taken if others else [kind for kind in operators if kind not in left]
        if refused:
            listed = ", ".join(f"{kind} ({reason.rstrip('.')})" for kind, reason in refused.items())
            self.notes = [f"the {self.device.upper()} declines {listed}"]

    def bind(self) -> None:
        """Makes a buffer for each port. A signature has an order of its own."""
        signature = self.model.get_signature_by_index(0)
        key, self.orders = signature["key"], []
        for names, details, indices in (
            (signature["inputs"], self.model.get_input_tensor_details(key), self.input_indices),
            (signature["outputs"], self.model.get_output_tensor_details(key), self.output_indices),
        ):
            # Only the signature that LiteRT makes up has names twice, and it has the file's order.
            own = [details[name]["index"] for name in names] if len(details) == len(names) else indices
            if set(own) != set(indices):
                raise ValueError("the first signature is not that of the main graph: export that one alone")
            self.orders.append([own.index(index) for index in indices])
        for one, place in zip(self.inputs, self.orders[0]):
            if self.resized:
                self.model.resize_input_tensor(place, one.shape)
        self.buffers = self.model.create_input_buffers(0), self.model.create_output_buffers(0)
        self.input_buffers, self.output_buffers = (
            [buffers[place] for place in order] for buffers, order in zip(self.buffers, self.orders)
        )

    def write(self, inputs: list[Any]) -> None:
        # As bytes, since the buffers know only some of the types.
        for buffer, array in zip(self.input_buffers, inputs):
            buffer.write(array.reshape(-1).view(numpy.uint8))

    def run(self, inputs: list[Any]) -> list[Any]:
        self.write(inputs)
        self.model.run_by_index(0, *self.buffers)
        return [
            buffer.read(math.prod(one.shape) * numpy.dtype(one.dtype).itemsize, numpy.uint8).view(one.dtype)
            for buffer, one in zip(self.output_buffers, self.outputs)
        ]

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        # The call may return before the device has finished, so the time runs until the outputs are here.
        outputs, nanoseconds = timed(self.run, inputs)
        if self.is_stale:
            # A new model has the right state, but may compile. So the old one has given the time.
            self.is_stale = False
            self.compile()
            self.bind()
            outputs, _ = timed(self.run, inputs)
        return outputs, nanoseconds

    def reset(self) -> None:
        self.is_stale = self.stateful


if __name__ == "__main__":
    serve("litert", ai_edge_litert.__version__, lambda request: CompiledModel(sys.argv[1], request))
