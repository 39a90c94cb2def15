#!/usr/bin/env python3
"""Writes tests/fixtures/armnn/: small TFLite models, and LiteRT's scores for the contract tests."""

import json
from pathlib import Path

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

ROOT = Path(__file__).resolve().parent.parent
FIXTURES = ROOT / "tests/fixtures/armnn"
IMAGES = sorted((ROOT / "testdata/digits").glob("*/*.png"))
CASES = range(0, len(IMAGES), 20)
PIXELS = np.stack([np.asarray(Image.open(path)).reshape(64) for path in IMAGES])
TYPES = {"float32": schema.TensorType.FLOAT32, "uint8": schema.TensorType.UINT8}
TYPES["int32"] = schema.TensorType.INT32


class Model:
    """A TFLite model under construction."""

    def __init__(self) -> None:
        self.graph = schema.SubGraphT()
        self.graph.tensors, self.graph.operators = [], []
        self.model = schema.ModelT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.buffers, self.model.operatorCodes = [schema.BufferT()], []

    def tensor(self, name: str, kind: str, shape: list[int], scale: float = 0, zero: int = 0) -> int:
        tensor = schema.TensorT()
        tensor.name, tensor.type, tensor.shape = name, TYPES[kind], shape
        if scale:
            tensor.quantization = schema.QuantizationParametersT()
            tensor.quantization.scale, tensor.quantization.zeroPoint = [scale], [zero]
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def constant(self, name: str, values: np.ndarray, scale: float = 0, zero: int = 0) -> int:
        index = self.tensor(name, values.dtype.name, list(values.shape), scale, zero)
        self.graph.tensors[index].buffer = len(self.model.buffers)
        self.model.buffers.append(schema.BufferT())
        self.model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        return index

    def apply(self, name: str, inputs: list[int], output: int, options: object = None) -> int:
        code, operator = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = code.deprecatedBuiltinCode = getattr(schema.BuiltinOperator, name)
        operator.opcodeIndex, operator.inputs = len(self.model.operatorCodes), inputs
        operator.outputs = [output]
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        self.model.operatorCodes.append(code)
        self.graph.operators.append(operator)
        return output

    def save(self, name: str, inputs: list[int], outputs: list[int]) -> Path:
        self.graph.inputs, self.graph.outputs = inputs, outputs
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        (FIXTURES / name).write_bytes(builder.Output())
        return FIXTURES / name


def templates() -> np.ndarray:
    """The mean image of each class less the mean of all: a rough linear classifier."""
    means = PIXELS.reshape(10, -1, 64).mean(axis=1) / 255
    return means - means.mean(axis=0)


def uint8_logits(model: Model) -> tuple[int, int]:
    image = model.tensor("image", "uint8", [1, 8, 8, 1], 1 / 255)
    weights = model.constant("weights", (np.round(templates() * 128) + 128).astype(np.uint8), 1 / 128, 128)
    bias = model.constant("bias", np.zeros(10, np.int32), 1 / 255 / 128)
    logits = model.tensor("logits", "uint8", [1, 10], 1 / 16, 120)
    options = schema.FullyConnectedOptionsT()
    return image, model.apply("FULLY_CONNECTED", [image, weights, bias], logits, options)


def float_logits(model: Model) -> tuple[int, int]:
    image = model.tensor("image", "float32", [1, 8, 8, 1])
    weights = model.constant("weights", templates().astype(np.float32))
    bias = model.constant("bias", np.zeros(10, np.float32))
    logits = model.tensor("logits", "float32", [1, 10])
    options = schema.FullyConnectedOptionsT()
    return image, model.apply("FULLY_CONNECTED", [image, weights, bias], logits, options)


def two_outputs() -> Path:
    model = Model()
    image, logits = uint8_logits(model)
    options = schema.SoftmaxOptionsT()
    options.beta = 1.0
    scores = model.apply("SOFTMAX", [logits], model.tensor("scores", "uint8", [1, 10], 1 / 256), options)
    return model.save("uint8.tflite", [image], [logits, scores])


def two_inputs() -> Path:
    """The scores do not depend on the input that comes first."""
    model = Model()
    image, logits = float_logits(model)
    extra = model.tensor("extra", "float32", [1, 3])
    other = model.apply("RELU", [extra], model.tensor("other", "float32", [1, 3]))
    return model.save("two-inputs.tflite", [extra, image], [other, logits])


def beyond_cpu_acc() -> Path:
    """CpuRef divides bytes, and CpuAcc in Arm NN 20.08 does not."""
    model = Model()
    image, logits = uint8_logits(model)
    divisor = model.constant("divisor", np.full((1, 10), 128, np.uint8), 1 / 64)
    halves = model.tensor("halves", "uint8", [1, 10], 1 / 32, 120)
    model.apply("DIV", [logits, divisor], halves, schema.DivOptionsT())
    return model.save("division.tflite", [image], [halves])


def beyond_the_parser() -> Path:
    """Arm NN 20.08 does not read LOG_SOFTMAX."""
    model = Model()
    image, logits = float_logits(model)
    scores = model.tensor("scores", "float32", [1, 10])
    model.apply("LOG_SOFTMAX", [logits], scores, schema.LogSoftmaxOptionsT())
    return model.save("log-softmax.tflite", [image], [scores])


def reference_outputs(path: Path) -> dict[str, list[list[float]]]:
    """Each output for each of CASES, with boardcheck's default preprocessing."""
    runner = Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    runner.allocate_tensors()
    image = runner.get_input_details()[-1]
    rows: dict[str, list[list[float]]] = {}
    for case in CASES:
        pixels = PIXELS[case].reshape(image["shape"]).astype(np.float32)
        values = {np.float32: pixels / 255, np.uint8: pixels, np.int8: pixels - 128}
        runner.set_tensor(image["index"], values[image["dtype"]].astype(image["dtype"]))
        runner.invoke()
        for output in runner.get_output_details():
            row = runner.get_tensor(output["index"]).ravel().tolist()
            rows.setdefault(output["name"], []).append([round(value, 6) for value in row])
    rows.pop("other", None)
    return rows


def main() -> None:
    FIXTURES.mkdir(parents=True, exist_ok=True)
    models = [ROOT / f"testdata/digits-{kind}.tflite" for kind in ("float", "int8")]
    models += [two_outputs(), two_inputs(), beyond_cpu_acc(), beyond_the_parser()]
    lines = [f' "{path.name}": {json.dumps(reference_outputs(path))}' for path in models]
    (FIXTURES / "expected.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
