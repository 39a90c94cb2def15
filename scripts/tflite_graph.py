"""Builds small TFLite models and records what LiteRT's reference kernels make of them."""

import io
import math
import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

Quantization = tuple[Any, Any] | None
"""Scale and zero point: numbers, or one of each per channel."""

# Products and ratios of these fall on or next to rounding ties, where formulas differ.
TIE_SCALES = [0.01, 0.02, 0.03, 0.05, 0.06, 0.1, 0.12, 0.3, 1 / 64, 1 / 16, 1 / 8, 1 / 255, 6 / 255]


def serialize(model: schema.ModelT) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def reference_tensors(model: bytes, data: np.ndarray, layers: bool = False) -> dict[str, np.ndarray]:
    """The input and the outputs by name, and with `layers` every tensor that an operator computes."""
    interpreter = Interpreter(
        model_content=model,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    graph = schema.ModelT.InitFromPackedBuf(model).subgraphs[0]
    interpreter.resize_tensor_input(graph.inputs[0], data.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(graph.inputs[0], data)
    interpreter.invoke()
    wanted = [index for node in graph.operators for index in node.outputs] if layers else graph.outputs
    return {"input": data} | {graph.tensors[i].name.decode(): interpreter.get_tensor(i) for i in wanted}


def save(stem: Path, model: bytes, tensors: dict[str, np.ndarray]) -> None:
    """Writes STEM.tflite, and STEM.npz if there are tensors, the same bytes each time."""
    Path(f"{stem}.tflite").write_bytes(model)
    if not tensors:
        return
    with zipfile.ZipFile(f"{stem}.npz", "w") as archive:
        for name, tensor in tensors.items():
            content = io.BytesIO()
            np.save(content, tensor)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), content.getvalue(), zipfile.ZIP_DEFLATED)


class Graph:
    """A model under construction, and the random choices that go into it."""

    def __init__(self, dtype: str, seed: Sequence[int], shape: Sequence[int]) -> None:
        self.dtype = dtype
        self.is_float = dtype == "float32"
        self.rng = np.random.default_rng(seed)
        self.graph = schema.SubGraphT(tensors=[], operators=[], outputs=[])
        self.model = schema.ModelT(
            version=3, operatorCodes=[], subgraphs=[self.graph], buffers=[schema.BufferT()]
        )
        self.data = self.values(shape)
        self.input = self.tensor(shape, self.quantization())
        self.graph.tensors[self.input].name = "input"
        self.graph.inputs = [self.input]

    def pick(self, *choices: Any) -> Any:
        return choices[self.rng.integers(len(choices))]

    def between(self, low: int, high: int) -> int:
        return int(self.rng.integers(low, high + 1))

    def shape(self, rank: int, longest: int = 5) -> list[int]:
        return [self.between(1, longest) for _ in range(rank)]

    def values(self, shape: Sequence[int], dtype: str | None = None) -> np.ndarray:
        """Random elements. Integers often sit at the ends of their range."""
        dtype = dtype or self.dtype
        if dtype.startswith("float"):
            return (self.rng.integers(-400, 401, shape) / 100).astype(dtype)
        bounds = np.iinfo(dtype)
        wide = self.rng.integers(bounds.min - 12, bounds.max + 13, shape)
        return np.asarray(np.clip(wide, bounds.min, bounds.max), dtype)

    def quantization(self, scale: float | None = None, dtype: str | None = None) -> Quantization:
        dtype = dtype or self.dtype
        if dtype == "float32":
            return None
        scale = scale or self.pick(self.pick(*TIE_SCALES), 10 ** self.rng.uniform(-2.3, -0.7))
        steps = self.pick(0, 255, 128, *(self.between(40, 215) for _ in range(4)))
        return float(np.float32(scale)), np.iinfo(dtype).min + steps

    def scale(self, tensor: int) -> float:
        quantization = self.graph.tensors[tensor].quantization
        return float(quantization.scale[0]) if quantization else 1.0

    def like(self, tensor: int) -> Quantization:
        quantization = self.graph.tensors[tensor].quantization
        return quantization and (quantization.scale, quantization.zeroPoint)

    def tensor(
        self, shape: Sequence[int], quantization: Quantization, dtype: str | None = None, axis: int = 0
    ) -> int:
        tensor = schema.TensorT(
            shape=list(shape), type=getattr(schema.TensorType, (dtype or self.dtype).upper())
        )
        if quantization:
            scale, zero_point = (np.ravel(part).tolist() for part in quantization)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scale, zeroPoint=zero_point, quantizedDimension=axis
            )
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, values: np.ndarray, quantization: Quantization = None, axis: int = 0) -> int:
        index = self.tensor(values.shape, quantization, values.dtype.name, axis)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT(data=np.frombuffer(values.tobytes(), np.uint8)))
        return index

    def integers(self, values: Any, dtype: str = "int32") -> int:
        return self.constant(np.array(values, dtype))

    def node(self, name: str, inputs: Sequence[int], outputs: Sequence[int], options: Any = None) -> None:
        """Adds a built-in operator, or a custom one if the schema lacks its name."""
        number = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        custom = name if number == schema.BuiltinOperator.CUSTOM else None
        codes = self.model.operatorCodes
        known = [(code.builtinCode, code.customCode) for code in codes] + [(number, custom)]
        node = schema.OperatorT(opcodeIndex=known.index(known[-1]), inputs=inputs, outputs=outputs)
        if node.opcodeIndex == len(codes):
            codes.append(schema.OperatorCodeT(min(number, 127), custom, 1, number))
        if options:
            node.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
            node.builtinOptions = options
        self.graph.operators.append(node)

    def apply(
        self,
        name: str,
        inputs: Sequence[int],
        quantization: Quantization = None,
        options: Any = None,
        dtype: str | None = None,
    ) -> int:
        """Adds an operator with one output, whose shape is left for the runtime to work out."""
        output = self.tensor([], quantization, dtype)
        self.node(name, inputs, [output], options)
        return output

    def operand(self, shape: Sequence[int], quantization: Quantization = None) -> int:
        """A piece of the flat input, with a shape and a quantization of its own."""
        size = math.prod(shape)
        start = self.between(0, self.data.size - size)
        piece = self.apply("SLICE", [self.input, self.integers([start]), self.integers([size])])
        return self.apply("RESHAPE", [piece, self.integers(shape)], quantization or self.quantization())

    def expose(self, tensor: int, name: str) -> None:
        self.graph.tensors[tensor].name = name
        self.graph.outputs.append(tensor)
