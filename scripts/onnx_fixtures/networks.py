"""Small networks with the shapes of well-known ones, in floats and through ONNX Runtime's quantizer."""

import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from graph import FOLDER, Graph, save
from onnx import numpy_helper
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType


def head(g: Graph, x: str, channels: int) -> None:
    x = g.add("Flatten", g.add("GlobalAveragePool", x))
    g.add("Gemm", x, g.weights(10, channels), g.values([10]) / 4, transB=1)


def resnet(g: Graph) -> None:
    x = g.add("Relu", g.conv("input", 3, 5, 3))
    x = g.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
    x = g.add("Relu", g.add("Add", g.conv(x, 5, 5, 3), x))
    head(g, x, 5)


def mobilenet(g: Graph) -> None:
    x = g.add("HardSwish", g.conv("input", 3, 8, 3, strides=[2, 2]))
    x = g.add("Clip", g.conv(x, 8, 8, 3, group=8), 0.0, 6.0)
    gate = g.add("HardSigmoid", g.conv(g.add("GlobalAveragePool", x), 8, 8, 1))
    x = g.conv(g.add("Mul", gate, x), 8, 6, 1)
    head(g, g.add("Mul", x, g.add("Sigmoid", x)), 6)


def inception(g: Graph) -> None:
    x = g.add("LeakyRelu", g.conv("input", 3, 4, 3, pads=[0] * 4), alpha=0.1)
    x = g.add("MaxPool", x, kernel_shape=[3, 3], strides=[2, 2], ceil_mode=1)
    pooled = g.add("AveragePool", x, kernel_shape=[3, 3], pads=[1] * 4, count_include_pad=1)
    x = g.add("Concat", g.add("Relu", g.conv(x, 4, 3, 3)), g.conv(pooled, 4, 2, 1), axis=1)
    head(g, x, 5)
    g.add("Softmax", g.nodes[-1].output[0])


def shufflenet(g: Graph) -> None:
    left, right = g.many(2, "Split", g.conv("input", 3, 6, 3, strides=[2, 2]), [3, 3], axis=1)
    x = g.add("Concat", left, g.add("Relu", g.conv(right, 3, 3, 1)), axis=1)
    x = g.add("Transpose", g.add("Reshape", x, [0, 2, 3, 4, 4]), perm=[0, 2, 1, 3, 4])
    x = g.conv(g.add("Reshape", x, [0, -1, 4, 4]), 6, 8, 1, group=2)
    x = g.add("ReduceMean", x, axes=[2, 3], keepdims=0)
    g.add("Add", g.add("MatMul", x, g.weights(8, 10)), g.values([10]))


def keras(g: Graph) -> None:
    """As tf2onnx writes a model: channels last outside, and shapes worked out by the graph."""
    x = g.add("Transpose", g.add("Sub", "input", g.values([8])), perm=[0, 3, 1, 2])
    x = g.conv(g.add("Pad", x, [0, 0, 0, 0, 0, 0, 1, 1]), 8, 4, 3, strides=[2, 2], pads=[0] * 4)
    x = g.add("BatchNormalization", x, g.values([4]), g.values([4]), g.values([4]), g.values([4]) ** 2 + 1)
    x = g.add("Transpose", g.add("Relu", x), perm=[0, 2, 3, 1])
    batch = g.add("Unsqueeze", g.add("Gather", g.add("Shape", x), 0), [0])
    x = g.add("Reshape", x, g.add("Concat", batch, [-1], axis=0))
    g.add("Softmax", g.add("MatMul", x, g.weights(16, 10) / 2))


def build(network: Callable[[Graph], None]) -> tuple[onnx.ModelProto, np.ndarray]:
    g = Graph(network.__name__, [2, 3, 8, 8])
    g.declared_shape[0] = "N"
    network(g)
    return onnx.shape_inference.infer_shapes(g.model()), g.sample


class Calibration(quantization.CalibrationDataReader):
    def __init__(self, sample: np.ndarray) -> None:
        self.batches = iter([{"input": sample}])

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.batches, None)


FORMS: dict[str, dict[str, Any]] = {
    "qdq_int8": {"quant_format": QuantFormat.QDQ, "activation_type": QuantType.QInt8, "per_channel": True},
    "qdq_uint8": {
        "quant_format": QuantFormat.QDQ,
        "activation_type": QuantType.QUInt8,
        "weight_type": QuantType.QUInt8,
    },
    # As training with quantization leaves a model: float weights behind a pair, and every Relu kept.
    "qdq_symmetric": {
        "quant_format": QuantFormat.QDQ,
        "extra_options": {"ActivationSymmetric": True, "AddQDQPairToWeight": True, "QuantizeBias": False},
    },
    "qoperator": {
        "quant_format": QuantFormat.QOperator,
        "activation_type": QuantType.QUInt8,
        "per_channel": True,
    },
    "dynamic_uint8": {"weight_type": QuantType.QUInt8},
    "dynamic_int8": {"weight_type": QuantType.QInt8, "per_channel": True},
}


def quantize(model: onnx.ModelProto, sample: np.ndarray, form: str) -> onnx.ModelProto:
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "float.onnx"), Path(folder, "quantized.onnx")
        onnx.save(model, source)
        if form.startswith("dynamic"):
            quantization.quantize_dynamic(source, target, **FORMS[form])
        else:
            quantization.quantize_static(source, target, Calibration(sample), **FORMS[form])
        quantized = onnx.load(target)
    del quantized.graph.value_info[:]
    for node in quantized.graph.node:
        node.name = ""
    return quantized


def output_step(model: onnx.ModelProto) -> float:
    last = next(node for node in model.graph.node if "output" in node.output)
    return next(float(numpy_helper.to_array(c)) for c in model.graph.initializer if c.name == last.input[1])


def write() -> None:
    static = {
        resnet: ["qdq_int8", "qdq_symmetric", "qoperator"],
        mobilenet: ["qdq_int8", "qoperator"],
        inception: ["qdq_uint8", "qoperator"],
        shufflenet: ["qdq_int8", "qoperator"],
        keras: ["qdq_uint8"],
    }
    for network, forms in static.items():
        name = network.__name__
        save(f"{name}_float", *build(network))
        for form in forms:
            model, sample = build(network)
            model = quantize(model, sample, form)
            # The quantizer leaves the subtraction and the batch normalization of `keras` unfoldable.
            integer = {} if network is keras else {"integer": True}
            save(f"{name}_{form}", model, sample, tolerance=1.01 * output_step(model), **integer)
    for network, form in (resnet, "dynamic_uint8"), (mobilenet, "dynamic_int8"):
        model, sample = build(network)
        save(f"{network.__name__}_{form}", quantize(model, sample, form), sample)

    external = onnx.load(FOLDER / "resnet_qdq_int8.onnx")
    onnx.external_data_helper.convert_model_to_external_data(
        external, location="external.data", size_threshold=64
    )
    for constant in external.graph.initializer:
        if constant.name.startswith("test."):
            constant.ClearField("data_location")
            constant.ClearField("external_data")
    onnx.save(external, FOLDER / "external.onnx")
