"""One operator a model, on odd shapes, extreme zero points and saturating values."""

from typing import Any

import numpy as np
from graph import MICROSOFT, Graph

EXACT = {"tolerance": 0, "integer": True}
# ONNX leaves open in which order a runtime multiplies by the scales, which can move a tie.
ONE_STEP = {"tolerance": 1, "integer": True}


def convolutions(kind: Any, zero: Any) -> None:
    cases: dict[str, tuple[int, list[int], dict[str, Any]]] = {
        "strided": (0, [7, 6, 3, 2], {"strides": [2, 1], "pads": [2, 0, 1, 1]}),
        "grouped": (255, [4, 3, 2, 2], {"group": 2, "auto_pad": "SAME_LOWER"}),
        "depthwise": (100, [12, 1, 3, 3], {"group": 6, "dilations": [2, 1], "pads": [1] * 4}),
        "1d": (128, [5, 6, 3], {"auto_pad": "SAME_UPPER", "strides": [2]}),
    }
    for name, (input_zero, shape, attributes) in cases.items():
        g = Graph(f"QLinearConv_{name}_{kind.__name__}", [2, 6, 6, 5][: len(shape)], kind)
        scales = g.random.uniform(0.001, 0.004, shape[0]).astype(np.float32)
        weights = g.values(shape, kind), scales, kind(131 if kind is np.uint8 else 0)
        bias = g.values(shape[:1], np.int16).astype(np.int32)
        g.add("QLinearConv", "input", 0.1, zero(input_zero), *weights, 0.125, zero(120), bias, **attributes)
        g.save(**EXACT)


def products(kind: Any, zero: Any) -> None:
    g = Graph(f"QLinearMatMul_{kind.__name__}", [2, 3, 19], kind)
    weights: tuple[Any, ...] = g.values([19, 7], kind), 0.01, zero(120)
    g.add("QLinearMatMul", "input", 0.1, zero(140), *weights, 0.25, zero(99))
    g.save(**EXACT)

    for name, result in ("bytes", (0.25, zero(99))), ("floats", ()):
        g = Graph(f"QGemm_{name}_{kind.__name__}", [3, 19], kind)
        scales = g.random.uniform(0.005, 0.02, 7).astype(np.float32)
        weights = g.values([7, 19], kind), scales, np.full(7, zero(128))
        bias = g.values([7], np.int16).astype(np.int32)
        attributes: dict[str, Any] = {"transB": 1, "alpha": 0.5, "domain": MICROSOFT}
        g.add("QGemm", "input", 0.1, zero(140), *weights, bias, *result, **attributes)
        g.save(**(EXACT if result else {}))


def microsoft(kind: Any, zero: Any) -> None:
    def case(operator: str, suffix: str, rest: list[Any], promise: dict[str, Any], **attributes: Any) -> None:
        g = Graph(f"{operator}{suffix}_{kind.__name__}", [2, 3, 6, 5], kind)
        rest = [g.values(each, kind) if isinstance(each, list) else each for each in rest]
        g.add(operator, "input", 0.043, zero(117), *rest, domain=MICROSOFT, **attributes)
        g.save(**promise)

    case("QLinearAdd", "", [[2, 3, 6, 5], 0.031, zero(255), 0.057, zero(200)], ONE_STEP)
    case("QLinearAdd", "_broadcast", [[3, 1, 5], 0.031, zero(0), 0.057, zero(100)], ONE_STEP)
    case("QLinearMul", "", [[3, 1, 1], 0.011, zero(90), 0.037, zero(128)], ONE_STEP)
    case("QLinearSigmoid", "", [1 / 256, zero(0)], EXACT)
    case("QLinearLeakyRelu", "", [0.021, zero(40)], EXACT, alpha=0.2)
    case("QLinearSoftmax", "", [1 / 256, zero(0)], ONE_STEP, axis=1, opset=13)
    case("QLinearSoftmax", "_flattened", [1 / 256, zero(0)], ONE_STEP, axis=2, opset=11)
    result = [0.019, zero(131)]
    case("QLinearGlobalAveragePool", "", result, ONE_STEP, channels_last=0)
    case("QLinearGlobalAveragePool", "_channels_last", result, ONE_STEP, channels_last=1)
    window: dict[str, Any] = {"kernel_shape": [3, 2], "strides": [2, 2], "pads": [1, 0, 1, 0]}
    case("QLinearAveragePool", "", result, ONE_STEP, ceil_mode=1, **window)
    case("QLinearAveragePool", "_padding_counts", result, ONE_STEP, count_include_pad=1, **window)
    case("QLinearAveragePool", "_channels_last", result, ONE_STEP, channels_last=1, **window)

    g = Graph(f"QLinearConcat_{kind.__name__}", [2, 3, 4, 5], kind)
    parts = "input", 0.043, zero(117), g.values([2, 3, 2, 5], kind), 0.07, zero(3)
    g.add("QLinearConcat", 0.05, zero(90), *parts, axis=-2, domain=MICROSOFT)
    g.save(**EXACT)


def floats() -> None:
    g = Graph("pooling", [1, 2, 11, 10], opset=19)
    x = g.add("AveragePool", "input", kernel_shape=[2, 3], auto_pad="SAME_LOWER")
    x = g.add("MaxPool", x, kernel_shape=[2, 2], dilations=[2, 1])
    window: dict[str, Any] = {"kernel_shape": [3, 3], "strides": [2, 2], "pads": [1] * 4, "ceil_mode": 1}
    x = g.add("AveragePool", g.add("MaxPool", x, **window), count_include_pad=1, **window)
    g.add("Add", x, g.add("GlobalMaxPool", x))
    g.save()

    g = Graph("layouts", [2, 3, 4, 5])
    x = g.conv("input", 3, 6, 1)
    x = g.add("Slice", x, [1, -1], [99, -99], [1, 3], [1, -2])
    x = g.add("Pad", g.add("Slice", x, [1], [-1], [1]), [0, 1, 0, 2, 0, 0, 1, 0], 0.5)
    x = g.add("LRN", g.add("LRN", x, size=3, alpha=0.5), size=5, alpha=0.3, beta=0.6, bias=2.0)
    x = g.add("PRelu", x, g.values([4, 1, 1]))
    x = g.add("Squeeze", g.add("ReduceMean", g.conv(x, 4, 4, 1), axes=[-1]), [3])
    g.add("Softmax", g.add("Dropout", x), axis=1)
    g.save()

    g = Graph("opset9", [1, 3, 4, 4], opset=9)
    x = g.add("Clip", g.add("Mul", g.conv("input", 3, 4, 3), g.values([4, 1, 1])), min=-0.5, max=1.0)
    x = g.add("Pad", g.add("Slice", x, starts=[1], ends=[4], axes=[1]), pads=[0, 0, 1, 0, 0, 0, 0, 1])
    g.add("Softmax", g.add("Sum", x, x, g.add("Tanh", x)))
    g.save()

    g = Graph("dequantize_per_axis", [2, 3, 4])
    scales, zeros = np.array([0.01, 0.02, 0.05], np.float32), np.array([-5, 0, 100], np.int8)
    g.add("DequantizeLinear", g.add("QuantizeLinear", "input", scales, zeros), scales, zeros)
    g.save()


def integer_sums() -> None:
    """Sums that float32 holds exactly, and sums that it cannot hold."""
    for name, channels, lowest in ("short", 3, 0), ("long", 400, 200):
        g = Graph(f"ConvInteger_{name}", [1, channels, 2, 3], np.uint8)
        g.sample = np.maximum(g.sample, lowest)
        weights = np.maximum(g.values([3, channels, 1, 1], np.uint8), lowest)
        g.add("ConvInteger", "input", weights, np.uint8(7), np.uint8(2), pads=[1, 0, 0, 0])
        g.save(tolerance=0)


def write() -> None:
    for kind in np.uint8, np.int8:

        def zero(above_lowest: int, kind: Any = kind) -> Any:
            return kind(np.iinfo(kind).min + above_lowest)

        for group in convolutions, products, microsoft:
            group(kind, zero)
    floats()
    integer_sums()
