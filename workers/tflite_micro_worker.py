"""Runs TFLite models on TFLite Micro's interpreter."""

from __future__ import annotations

import os
import re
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
        self.arena_bytes = used_arena_bytes(self.interpreter)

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
