"""Runs ExecuTorch programs. Since release 1.6 that needs no PyTorch."""

from __future__ import annotations

import collections
import ctypes
import importlib
import os
import struct
import sys
import warnings
from typing import Any

from boardcheck_worker import Model, Port, Request, Unusable, refuse, serve, setting, timed
from runtime_tools import IS_ARMV7, install_advice

# PyTorch would take seconds to import, and its memory would count as the runtime's.
os.environ["EXECUTORCH_PYBINDINGS_TENSOR_OUTPUT"] = "executorch"
warnings.simplefilter("ignore")

try:
    import numpy
    from executorch import version
    from executorch.extension.pybindings import portable_lib as api
except ImportError as error:
    packages = (
        "--no-deps executorch numpy nvidia-cuda-runtime" if sys.version_info >= (3, 11) else "executorch"
    )
    advice = install_advice("ExecuTorch", None if IS_ARMV7 else packages)
    refuse(advice if error.name in ("numpy", "executorch") else f"{error}. {advice}")

# By PyTorch's numbers for them.
TYPES = dict(enumerate(["uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64"]))
TYPES[11] = "bool"
# The places of fields in the tables of a .pte file, and the kinds in its unions.
PLANS, NAME, VALUES, INPUTS, CHAINS, OPERATORS, DELEGATES, INSTRUCTIONS = 1, 0, 2, 3, 5, 6, 7, 2
DIM_ORDER, TENSOR, KERNEL_CALL, DELEGATE_CALL = 3, 5, 1, 2


class Table:
    """Of a FlatBuffer that the runtime has verified. Its API tells neither layouts nor operators."""

    def __init__(self, data: Any, pointer: int) -> None:
        self.data = data
        self.start = pointer + self.read("<I", pointer)

    def read(self, form: str, at: int) -> Any:
        return struct.unpack_from(form, self.data, at)[0]

    def place(self, field: int) -> int:
        """0 if the field is absent."""
        fields = self.start - self.read("<i", self.start)
        offset = self.read("<H", fields + 4 + 2 * field) if 4 + 2 * field < self.read("<H", fields) else 0
        return int(offset and self.start + offset)

    def number(self, form: str, field: int) -> Any:
        return self.read(form, self.place(field)) if self.place(field) else 0

    def items(self, field: int, size: int) -> range:
        if not self.place(field):
            return range(0)
        vector = self.place(field) + self.read("<I", self.place(field))
        return range(vector + 4, vector + 4 + size * self.read("<I", vector), size)

    def raw(self, field: int) -> bytes:
        return bytes(self.data[at] for at in self.items(field, 1))

    def tables(self, field: int) -> list[Table]:
        return [Table(self.data, at) for at in self.items(field, 4)]

    def union(self) -> tuple[int, Table]:
        return self.number("B", 0), Table(self.data, self.place(1))


def calls(plan: Table) -> tuple[list[str], list[str]]:
    """The back end of each delegated part, and each operator that is left to the runtime's kernels."""
    steps = [step.union() for chain in plan.tables(CHAINS) for step in chain.tables(INSTRUCTIONS)]

    def called(field: int, wanted: int) -> list[str]:
        names = [table.raw(NAME).decode() for table in plan.tables(field)]
        return [names[call.number("<i", 0)] for kind, call in steps if kind == wanted]

    return called(DELEGATES, DELEGATE_CALL), called(OPERATORS, KERNEL_CALL)


def counted(names: list[str]) -> str:
    return (
        ", ".join(f"{count} {name}" for name, count in sorted(collections.Counter(names).items())) or "none"
    )


class Program(Model):
    program: Any
    method: Any

    def __init__(self, request: Request) -> None:
        self.path, self.name = request.path, request.options.pop("method", "forward")
        self.library = request.options.pop("data", None)
        if request.options:
            raise Unusable(f"ExecuTorch has no option '{min(request.options)}': it has method and data")
        api._unsafe_reset_threadpool(request.threads)
        self.open()
        self.read_plan()
        request.compiling()
        self.method = self.program.load_method(self.name)
        meta = self.program.method_meta(self.name)
        self.inputs = []
        for index in range(meta.num_inputs()):
            name, tensor = f"input_{index}", meta.input_tensor_meta(index)
            if tensor.dtype() not in TYPES:
                raise ValueError(f"'{name}' has an unusual type: export the program with a float32 input")
            shape = request.settle(name, tensor.sizes(), meta.num_inputs() == 1)
            self.inputs.append(Port(name, TYPES[tensor.dtype()], shape))

        # The file does not mark the buffers that an inference changes, and a delegate may have its own.
        ones = [array + array.dtype.type(1) if array.dtype.kind == "f" else array for array in self.zeros()]
        first, second = self.infer(ones)[0], self.infer(ones)[0]
        self.outputs = [Port(f"output_{at}", array.dtype, array.shape) for at, array in enumerate(first)]
        fresh = [array.tobytes() for array in first]
        if [array.tobytes() for array in second] != fresh:
            self.reset()
            self.stateful = [array.tobytes() for array in self.infer(ones)[0]] == fresh
            self.reset()

    def open(self) -> None:
        data = {"data_path": self.library} if self.library else {}
        checks = api.Verification.InternalConsistency
        self.method = None
        self.program = api._load_program(self.path, program_verification=checks, **data)

    def read_plan(self) -> None:
        # Mapped, so that the weights do not count twice as memory.
        root = Table(memoryview(numpy.memmap(self.path, mode="r")), 0)  # type: ignore[arg-type]
        plans = {plan.raw(NAME).decode(): plan for plan in root.tables(PLANS)}
        if self.name not in plans:
            raise ValueError(
                f"the program has no method '{self.name}': choose from {', '.join(plans)} "
                f"with {setting('compute-option')} method=NAME"
            )
        plan = plans[self.name]
        values = plan.tables(VALUES)
        inputs = [values[plan.read("<i", at)].union() for at in plan.items(INPUTS, 4)]
        if any(kind != TENSOR for kind, _ in inputs):
            raise ValueError("an input is no tensor: export the program with only tensors as inputs")
        self.axis_orders = [list(tensor.raw(DIM_ORDER)) for _, tensor in inputs]
        backends, operators = calls(plan)
        present = api._get_registered_backend_names()
        if set(backends) - set(present):
            raise ValueError(
                f"the program needs {min(set(backends) - set(present))}, and this ExecuTorch has only "
                f"{', '.join(present)}: export it for one of those, or install a build that has it"
            )
        self.notes = [
            f"delegated parts: {counted(backends)}; operators on the CPU's kernels: {counted(operators)}"
        ]
        if any(name.startswith("quantized_decomposed::") for name in operators):
            load_quantized_kernels()

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        # A program that was exported with channels last wants them so in memory, under the same shape.
        laid_out = [
            array.transpose(order).copy().transpose(numpy.argsort(order))
            for array, order in zip(inputs, self.axis_orders)
        ]
        if not hasattr(api, "ExecuTorchResult"):
            laid_out = list(map(importlib.import_module("torch").from_numpy, laid_out))
        self.method.set_inputs(laid_out)
        _, nanoseconds = timed(self.method.execute)
        return [numpy.asarray(output) for output in self.method.get_outputs()], nanoseconds

    def reset(self) -> None:
        # The buffers belong to the program, and outlast the method.
        self.open()
        self.method = self.program.load_method(self.name)


def load_quantized_kernels() -> None:
    """They register themselves as their library is loaded."""
    kernels = os.path.join(os.path.dirname(version.__file__), "lib", "libexecutorch_kernels_quantized.so")
    if os.path.exists(kernels):
        ctypes.CDLL(kernels)
    else:
        importlib.import_module("executorch.kernels.quantized")


if __name__ == "__main__":
    serve("executorch", version.__version__, Program)
