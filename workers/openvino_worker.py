"""Runs TFLite and ONNX models on OpenVINO. The argument is a device, or empty."""

from __future__ import annotations

import functools
import sys
from typing import Any

from boardcheck_worker import Model, Port, Request, Unusable, refuse, serve, setting, timed
from runtime_tools import IS_ARMV7, install_advice, kernel_drivers

# The import of OpenVINO sends telemetry unless that of this package fails.
sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]

try:
    import openvino
except ModuleNotFoundError:
    refuse(install_advice("OpenVINO", None if IS_ARMV7 else "openvino"))


def name_of(port: Any) -> str:
    """A tensor also has the names of those that were optimized away."""
    own = port.get_node().get_friendly_name().partition("/sink_port_")[0]
    return str(own if own in port.get_names() else min(port.get_names(), default=own))


def last_words(error: Exception) -> str:
    """Without the source files through which the exception has come."""
    lines = [line for line in str(error).splitlines() if line and not line.startswith("Exception from ")]
    return " ".join(lines)


@functools.lru_cache(maxsize=1)
def core_for(*options: tuple[str, str]) -> Any:
    """A core keeps its devices open, and the options that it was given."""
    return openvino.Core()


class OpenVinoModel(Model):
    def __init__(self, device: str, request: Request) -> None:
        threads = {"INFERENCE_NUM_THREADS": str(request.threads)} if device == "CPU" else {}
        options = {**threads, **request.options}
        core = core_for(*options.items())
        found = core.available_devices
        if ":" not in device and device not in ["AUTO", *found, *(name.partition(".")[0] for name in found)]:
            raise Unusable(
                f"OpenVINO finds no {device}: install its driver, or choose from {', '.join(found)}"
            )
        try:
            self.versions = {"plugin": ", ".join(v.build_number for v in core.get_versions(device).values())}
            if ":" not in device and device != "AUTO":
                self.versions["device"] = core.get_property(device, "FULL_DEVICE_NAME")
                core.set_property(device, options)
        except RuntimeError as error:
            raise Unusable(f"OpenVINO's {device} does not start: {last_words(error)}") from None

        request.compiling()
        try:
            model, _ = timed(core.read_model, request.path)
            self.inputs = [self.input_port(port, request, len(model.inputs) == 1) for port in model.inputs]
            names = list(map(name_of, model.outputs))
            if any(port.partial_shape.is_dynamic for port in model.inputs):
                shapes = [openvino.PartialShape(list(port.shape)) for port in self.inputs]
                timed(model.reshape, dict(enumerate(shapes)))
            compiled, _ = timed(core.compile_model, model, device, options)
        except RuntimeError as error:
            raise RuntimeError(last_words(error)) from None
        self.request = compiled.create_infer_request()
        self.stateful = bool(self.request.query_state())
        self.output_count = len(names)
        arrays, _ = self.infer(self.zeros())
        self.outputs = [Port(name, array.dtype, array.shape) for name, array in zip(names, arrays)]
        self.reset()
        self.describe(core, compiled, device, options)

    def describe(self, core: Any, compiled: Any, device: str, options: dict[str, str]) -> None:
        used = compiled.get_property("EXECUTION_DEVICES")
        used = [used] if isinstance(used, str) else list(used)
        notes, versions = [], kernel_drivers()
        if ":" in device or device == "AUTO":
            notes.append(f"{device} runs the model on {', '.join(used)}")
        elif "NPU_DRIVER_VERSION" in core.get_property(device, "SUPPORTED_PROPERTIES"):
            versions["driver"] = str(core.get_property(device, "NPU_DRIVER_VERSION"))
        hint = "INFERENCE_PRECISION_HINT"
        if hint not in options and hint in compiled.get_property("SUPPORTED_PROPERTIES"):
            precision = compiled.get_property(hint).get_type_name()
            if precision in ("f16", "bf16"):
                notes.append(
                    f"OpenVINO computes float32 in {precision} here, unless it has the option {hint}=f32"
                )
        self.notes, self.versions = notes, {**(self.versions or {}), **versions}

    @staticmethod
    def input_port(port: Any, request: Request, only_input: bool) -> Port:
        name, shape = name_of(port), port.partial_shape
        if shape.rank.is_dynamic and request.input_shape is None:
            raise ValueError(f"the input '{name}' has no shape: give it with {setting('input-shape')}")
        sizes = [] if shape.rank.is_dynamic else shape
        declared = [size.get_length() if size.is_static else None for size in sizes]
        dtype = object if port.element_type == openvino.Type.string else port.element_type.to_dtype()
        return Port(name, dtype, request.settle(name, declared, only_input))

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        for index, array in enumerate(inputs):
            tensor = openvino.Tensor(array.astype(str) if array.dtype == object else array.copy())
            self.request.set_input_tensor(index, tensor)
        _, nanoseconds = timed(lambda: self.request.infer(share_outputs=True))
        outputs = [self.request.get_output_tensor(index).data for index in range(self.output_count)]
        return outputs, nanoseconds

    def reset(self) -> None:
        if self.stateful:
            self.request.reset_state()


def main() -> None:
    device = sys.argv[1].upper() or "CPU"
    version = openvino.__version__.partition("-")[0]
    serve("openvino", version, lambda request: OpenVinoModel(device, request))


if __name__ == "__main__":
    main()
