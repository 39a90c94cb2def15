"""Runs ONNX models on ONNX Runtime. The argument is an execution provider's name, or empty."""

from __future__ import annotations

import functools
import importlib
import os
import re
import sys
from typing import Any, Callable

import onnx_file
from boardcheck_worker import Model, Port, Request, Unusable, is_text, refuse, serve, setting, timed
from runtime_tools import IS_ARMV7, install_advice, kernel_drivers, printed

# Linux builds send telemetry unless this is set when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

try:
    import numpy
    import onnxruntime
except ModuleNotFoundError:
    refuse(install_advice("ONNX Runtime", None if IS_ARMV7 else "onnxruntime"))

SUFFIX = "ExecutionProvider"
CPU = "CPU" + SUFFIX
# Options that start so are the session's. The others are the provider's.
NODE_EVENT = "_kernel_time"
SESSION_KEYS = ("session.", "ep.", "optimization.", "mlas.")
PLUGINS = {"qnn": "onnxruntime-qnn", "webgpu": "onnxruntime-ep-webgpu", "openvino": "onnxruntime-ep-openvino"}
# What ONNX Runtime prints of a provider that fails before it has looked at any operator.
NO_START = r"\[E:onnxruntime[^]]*\] (.*(?:Setup\w* failed|Unable to load|Failed to load).*)"


class Provider:
    """One that is built into ONNX Runtime, or a plug-in from a package of its own."""

    def __init__(self, typed: str) -> None:
        short = re.sub(SUFFIX.lower() + "$", "", typed.lower())
        built_in = {name[: -len(SUFFIX)].lower(): name for name in onnxruntime.get_available_providers()}
        self.devices: list[Any] = []
        self.package: Any = None
        if short in built_in:
            self.name = built_in[short]
            return
        package = PLUGINS.get(short, f"onnxruntime-ep-{short}")
        module = package.replace("-", "_")
        try:
            self.package = importlib.import_module(module)
        except ImportError as error:
            if error.name != module and not module.startswith(f"{error.name}."):
                raise Unusable(f"{package} does not start: {error}") from None
            remedy = f"run `{sys.executable} -m pip install {package}`" if short in PLUGINS else None
            raise Unusable(
                f"this ONNX Runtime has no provider '{typed}': choose from {', '.join(built_in.values())}, "
                f"or {remedy or 'install a build or a plug-in that has it'}"
            ) from None
        self.name = self.package.get_ep_name()
        try:
            onnxruntime.register_execution_provider_library(self.name, self.package.get_library_path())
        except Exception as error:
            raise Unusable(
                f"{package} does not start on ONNX Runtime {onnxruntime.__version__}: {error}"
            ) from None
        self.devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == self.name]
        if not self.devices:
            software = (
                f", or allow a software one with {setting('env')} ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER=1"
            )
            raise Unusable(f"{package} finds no device: install its driver{software * (short == 'webgpu')}")

    def device(self, options: dict[str, str]) -> Any:
        """The one that `device_type` or `backend_type` asks for, or else an NPU before a GPU before a CPU."""
        kinds = [device.device.type.name for device in self.devices]
        wanted = options.get("device_type", "").upper()
        if wanted and wanted not in kinds:
            raise Unusable(
                f"{self.name} has no such device_type: choose from {', '.join(sorted(set(kinds)))}"
            )
        order = [wanted, options.get("backend_type", "").upper(), "NPU", "GPU", *kinds]
        return next(self.devices[kinds.index(kind)] for kind in order if kind in kinds)

    def session(self, model: str | bytes, settings: Any, options: dict[str, str]) -> Any:
        providers: Any = [(self.name, options)]
        if self.devices:
            device, providers = self.device(options), None
            options = {key: value for key, value in options.items() if key != "device_type"}
            if hasattr(self.package, "get_qnn_htp_path") and "backend_path" not in options:
                backend = options.pop("backend_type", "htp").capitalize()
                options["backend_path"] = self.package.get_qnn_htp_path().replace("QnnHtp", f"Qnn{backend}")
            try:
                settings.add_provider_for_devices([device], options)
            except Exception as error:
                raise Unusable(f"{self.name} does not start: {error}") from None
        start = functools.partial(
            onnxruntime.InferenceSession, model, settings, providers, enable_fallback=False
        )
        session = timed(start)[0] if self.name == CPU else self.started(start)
        session.disable_fallback()
        return session

    def started(self, start: Callable[[], Any]) -> Any:
        """ONNX Runtime only prints that a provider has failed, and goes on with the CPU."""
        with printed() as log:
            session, _ = timed(start)
        reasons = re.findall(NO_START, "\n".join(log))
        if reasons or self.name not in session.get_providers():
            raise Unusable(f"{self.name} does not start: {[*reasons, 'ONNX Runtime has left it out'][0]}")
        return session

    def versions(self, options: dict[str, str]) -> dict[str, str]:
        found = kernel_drivers()
        if self.devices:
            version = self.device(options).ep_metadata.get("version", "")
            found["plugin"] = f"{self.package.__name__.replace('_', '-')} {version}".strip()
            bundled = getattr(getattr(self.package, "build_and_package_info", None), "qnn_version", None)
            if bundled and "backend_path" not in options:
                found["driver"] = f"QNN {bundled}"
        return found


# A plug-in can be registered only once.
provider_named = functools.lru_cache(maxsize=None)(Provider)


def dtype_of(declared: str) -> Any:
    """NumPy's type for a tensor of numbers or for ZipMap's scores, and otherwise None."""
    name = declared.rstrip(")").rpartition("(")[2]
    is_scores = declared.startswith("seq(map(")
    name = {"float": "float32", "double": "float64"}.get(name, name)
    if not re.fullmatch(r"bool|u?int(8|16|32|64)|float(16|32|64)|complex64", name):
        return None
    return numpy.dtype(name) if is_scores or declared.startswith("tensor(") else None


def with_fixed_sizes(request: Request, settings: Any) -> str | bytes:
    """The model for a session. Providers that compile take no operator whose sizes are open."""
    with open(request.path, "rb") as file:
        model = memoryview(file.read())
    inputs, shapes = onnx_file.inputs(model), {}
    for name, sizes in inputs.items():
        declared = [size if isinstance(size, int) else None for size in sizes]
        shape = request.settle(name, declared, len(inputs) == 1)
        # A shape that does not fit is for the runtime to refuse.
        if (
            None in declared
            and len(shape) == len(sizes)
            and all(a in (None, b) for a, b in zip(declared, shape))
        ):
            shapes[name] = shape
    symbols = {
        pair for name in shapes for pair in zip(inputs[name], shapes[name]) if isinstance(pair[0], str)
    }
    if all(symbol for symbol, _ in symbols) and len(dict(symbols)) == len(symbols):
        for symbol, size in symbols:
            settings.add_free_dimension_override_by_name(symbol, size)
        return request.path
    folder = os.path.dirname(request.path)
    settings.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    return onnx_file.with_input_shapes(model, shapes)


def profiled(settings: Any, work: Callable[[], Any]) -> list[dict[str, Any]]:
    """The profiler's events in the session that `work` makes with `settings`, and returns."""
    import json
    import tempfile

    with tempfile.TemporaryDirectory() as folder:
        settings.enable_profiling = True
        settings.profile_file_prefix = os.path.join(folder, "profile")
        with open(work().end_profiling()) as events:
            return json.load(events)


class OnnxModel(Model):
    def __init__(self, typed: str, request: Request) -> None:
        self.provider, options = provider_named(typed or CPU), request.options
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = request.threads
        for key in [key for key in options if key.startswith(SESSION_KEYS)]:
            settings.add_session_config_entry(key, options.pop(key))
        if self.provider.name == CPU:
            if options:
                raise Unusable(
                    f"ONNX Runtime has no option '{min(options)}' on the CPU: "
                    f"a session's options start with {' or '.join(SESSION_KEYS)}"
                )
            self.has_profiler, self.path, self.settings = True, request.path, settings
            return self.start(request.path, request, settings)

        request.compiling()
        self.start_and_place(with_fixed_sizes(request, settings), request, settings)
        self.versions = self.provider.versions(options)
        if self.provider.devices and self.provider.device(options).device.type.name == "CPU":
            kind = {"QNN": "a simulator", "WebGpu": "a software driver"}.get(
                self.provider.name[: -len(SUFFIX)]
            )
            self.notes = [
                f"{self.provider.name} runs on this machine's CPU" + (f", as {kind}" if kind else "")
            ]

    def start(self, model: str | bytes, request: Request, settings: Any) -> None:
        self.session = self.provider.session(model, settings, request.options)
        inputs = self.session.get_inputs()
        self.inputs = [self.input_port(node, request, len(inputs) == 1) for node in inputs]
        outputs = [node for node in self.session.get_outputs() if dtype_of(node.type) is not None]
        self.outputs = [Port(node.name, dtype_of(node.type), node.shape) for node in outputs]
        try:
            # What a file declares for an output is often open, and sometimes wrong.
            shapes = [array.shape for array in self.infer(self.zeros())[0]]
        except Exception:
            # An encoder may fail on text that it does not know.
            if not any(map(is_text, self.inputs)):
                raise
            shapes = [self.declared_shape(node, request) for node in outputs]
        for port, shape in zip(self.outputs, shapes):
            port.shape = shape

    def declared_shape(self, output: Any, request: Request) -> list[int]:
        sizes = [size if isinstance(size, int) else None for size in output.shape]
        if output.type.startswith("seq("):
            with open(request.path, "rb") as file:
                sizes = [None, onnx_file.class_count(memoryview(file.read()), output.name)]
        if None in sizes[1:]:
            raise ValueError(f"the output '{output.name}' leaves sizes open: export the model with them")
        return [request.batch if size is None else size for size in sizes]

    def start_and_place(self, model: str | bytes, request: Request, settings: Any) -> None:
        if hasattr(onnxruntime.InferenceSession, "get_provider_graph_assignment_info"):
            settings.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
            self.start(model, request, settings)
            parts = self.session.get_provider_graph_assignment_info()
            nodes = [(part.ep_name, node.op_type, node.name) for part in parts for node in part.get_nodes()]
        else:
            # Older releases have only their profile, in which each compiled part is one node.
            def start() -> Any:
                self.start(model, request, settings)
                return self.session

            events = {event["name"]: event.get("args", {}) for event in profiled(settings, start)}
            nodes = [
                (facts["provider"], facts["op_name"], name.rpartition(NODE_EVENT)[0])
                for name, facts in events.items()
                if "provider" in facts
            ]
        self.nodes = [(provider == self.provider.name, kind, name) for provider, kind, name in nodes]

    @staticmethod
    def input_port(node: Any, request: Request, only_input: bool) -> Port:
        dtype = object if node.type == "tensor(string)" else dtype_of(node.type)
        if dtype is None:
            raise Unusable(
                f"boardcheck cannot feed the input '{node.name}', which is {node.type}: "
                "export the model with tensors of numbers or of text as inputs"
            )
        declared = [size if isinstance(size, int) and size > 0 else None for size in node.shape]
        return Port(node.name, dtype, request.settle(node.name, declared, only_input))

    def profile(self, inputs: list[Any], count: int) -> dict[tuple[str, str], list[int]]:
        # In a session of its own, since the profiler slows every inference.
        def run() -> Any:
            session = self.provider.session(self.path, self.settings, {})
            for _ in range(1 + count):
                session.run(None, {port.name: array for port, array in zip(self.inputs, inputs)})
            return session

        nodes: dict[tuple[str, str], list[int]] = {}
        inference, end = -1, 0
        for event in sorted(profiled(self.settings, run), key=lambda event: (event["ts"], -event["dur"])):
            inference += event["name"] == "model_run"
            # The first inference warms up, and a loop's time holds that of its body.
            if inference > 0 and event["name"].endswith(NODE_EVENT) and event["ts"] >= end:
                node = event["args"]["op_name"], event["name"][: -len(NODE_EVENT)]
                nodes.setdefault(node, [0] * count)[inference - 1] += 1000 * event["dur"]
                end = event["ts"] + event["dur"]
        return nodes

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
