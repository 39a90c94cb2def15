"""Runs TFLite models on TFLite Micro's interpreter."""

from __future__ import annotations

import os
import re
import resource
import sys
from typing import Any

from boardcheck_worker import Model, Port, Request, refuse, serve, timed

try:
    import tflite_micro
    from tflite_micro.python.tflite_micro import runtime
    from tflite_micro.tensorflow.lite.micro.python import schema_py_generated as schema
except ModuleNotFoundError:
    refuse(f"TFLite Micro is not installed: run `{sys.executable} -m pip install tflite-micro`")

# Far more than a microcontroller has. Only the pages that a model uses take memory.
DEFAULT_ARENA_BYTES = 64 << 20
# The arena that is reported is at most this much larger than the least.
ARENA_STEP = 64


def used_arena_bytes(interpreter: Any) -> int | None:
    """The interpreter tells this only by printing it."""
    reading, writing = os.pipe()
    standard_error = os.dup(2)
    os.dup2(writing, 2)
    try:
        interpreter.print_allocations()
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
        os.close(writing)
    with open(reading) as printed:
        total = re.search(r"allocation total (\d+) bytes", printed.read())
    return int(total.group(1)) if total else None


def loads_in(content: bytes, arena_bytes: int) -> bool:
    """Tries it in another process, since TFLite Micro may crash where an arena is too small."""
    child = os.fork()
    if child == 0:
        try:
            resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
            os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
            runtime.Interpreter.from_bytes(content, arena_size=arena_bytes)
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitpid(child, 0)[1] == 0


def needed_arena_bytes(content: bytes, used: int, enough: int) -> int:
    """Loading takes memory and gives it back, so what stays in use may not do."""
    if loads_in(content, used):
        return used
    too_few, stride = used, 8 * ARENA_STEP
    # Strides that grow find a size that does, and then halving closes in on the least.
    while enough - too_few > ARENA_STEP:
        tried = min(too_few + stride, (too_few + enough) // 32 * 16)
        if loads_in(content, tried):
            enough = tried
        else:
            too_few, stride = tried, 2 * stride
    return enough


def port(tensor: Any, details: dict[str, Any]) -> Port:
    name = (tensor.Name() or b"").decode(errors="replace")
    described = Port(name, details["dtype"], [int(size) for size in details["shape"]])
    quantization = tensor.Quantization()
    if quantization and quantization.ScaleLength() == quantization.ZeroPointLength() == 1:
        described.scale, described.zero_point = quantization.Scale(0), quantization.ZeroPoint(0)
    return described


class MicroModel(Model):
    def __init__(self, request: Request) -> None:
        arena_bytes = int(request.options.pop("arena_size", DEFAULT_ARENA_BYTES))
        if request.options:
            raise ValueError(f"TFLite Micro has no option '{min(request.options)}': it has arena_size")
        with open(request.path, "rb") as file:
            content = file.read()
        self.interpreter = runtime.Interpreter.from_bytes(content, arena_size=arena_bytes)
        used = used_arena_bytes(self.interpreter)
        self.arena_bytes = used and needed_arena_bytes(content, used, arena_bytes)

        model = schema.Model.GetRootAsModel(content, 0)
        graph = model.Subgraphs(0)
        self.inputs = [
            port(graph.Tensors(graph.Inputs(index)), self.interpreter.get_input_details(index))
            for index in range(graph.InputsLength())
        ]
        self.outputs = [
            port(graph.Tensors(graph.Outputs(index)), self.interpreter.get_output_details(index))
            for index in range(graph.OutputsLength())
        ]
        codes = [model.OperatorCodes(index) for index in range(model.OperatorCodesLength())]
        self.stateful = any(code.BuiltinCode() == schema.BuiltinOperator.VAR_HANDLE for code in codes) or any(
            graph.Tensors(index).IsVariable() for index in range(graph.TensorsLength())
        )
        if request.threads > 1:
            self.notes = [f"a thread count of {request.threads} is not honoured: TFLite Micro has one thread"]

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        for index, array in enumerate(inputs):
            self.interpreter.set_input(array, index)
        status, nanoseconds = timed(self.interpreter.invoke)
        if status:
            raise RuntimeError(f"TFLite Micro's Invoke gave status {status}")
        return [self.interpreter.get_output(index) for index in range(len(self.outputs))], nanoseconds

    def reset(self) -> None:
        self.interpreter.reset()


if __name__ == "__main__":
    serve("tflite-micro", tflite_micro.__version__, MicroModel)
