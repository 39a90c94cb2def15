"""Quantized operators. Their scales are powers of two, so that every runtime's products are exact."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto

from scripts.check_onnx.cases import MICROSOFT, Case, Values, floats, grid, parsed


def conversions() -> Iterator[Case]:
    v = Values("conversions")
    x = (v.normal(2, 3, 4, scale=40) * 4).round() / 4
    for dtype in np.uint8, np.int8, np.uint16, np.int16:
        step = 0.5 if np.dtype(dtype).itemsize == 1 else 1 / 512
        settings: list[tuple[Any, Any, dict[str, Any]]] = [
            (step, dtype(3), {"versions": (10, 21)}),
            (floats(1, 2, 4) * step, v.any(dtype, 3), {"versions": (13, 21), "axis": [None, -2]}),
            (2 ** v.uniform(-3, 1, 2, 2, 4).round() * step, v.any(dtype, 2, 2, 4), {"block_size": [2]}),
        ]
        for operator, data in ("QuantizeLinear", x), ("DequantizeLinear", v.any(dtype, 2, 3, 4)):
            for scale, zero, choices in settings:
                yield from grid(operator, data, scale, zero, **choices)
            yield from grid(f"{MICROSOFT}.{operator}", data, step, dtype(3))
            yield from grid(f"{MICROSOFT}.{operator}", data, *settings[1][:2], axis=[1])
        yield from grid("DequantizeLinear", v.any(dtype, 5), step)
    yield from grid("QuantizeLinear", x, 0.5, output_dtype=[None, TensorProto.INT8, TensorProto.INT16])
    yield from grid("DequantizeLinear", v.any(np.int32, 5), 0.3)
    for data in x, abs(x), -abs(x), x * 0:
        yield from grid("DynamicQuantizeLinear", data, outputs=3)


def products() -> Iterator[Case]:
    v = Values("integer products")
    zero: Any
    inputs: tuple[Any, ...]
    for dtype in np.uint8, np.int8:
        zero = dtype(100)
        for a, b in ([3, 9], [9, 4]), ([2, 3, 9], [9, 4]), ([2, 3, 9], [2, 9, 4]):
            x, weights = v.any(dtype, *a), v.any(dtype, *b)
            for zeros in (), (zero,), (zero, dtype(7)):
                yield from grid("MatMulInteger", x, weights, *zeros)
            yield from grid("QLinearMatMul", x, 0.5, zero, weights, 0.125, dtype(7), 32.0, zero)
        yield from grid("MatMulInteger", v.any(dtype, 3, 9), v.any(dtype, 9, 4), zero, v.any(dtype, 4))
        for sizes in [7], [5, 6], [4, 4, 5]:
            x, weights = v.any(dtype, 1, 4, *sizes), v.any(dtype, 6, 2, *[2] * len(sizes))
            window: dict[str, Any] = {"group": [2], "strides": [None, [2] * len(sizes)]}
            window["auto_pad"] = [None, "SAME_UPPER", "SAME_LOWER"]
            yield from grid("ConvInteger", x, weights, zero, dtype(7), **window)
            scales, bias = 2 ** v.uniform(-4, -2, 6).round(), v.integers(-999, 999, 6, dtype=np.int32)
            yield from grid(
                "QLinearConv", x, 0.5, zero, weights, scales, dtype(0), 32.0, zero, bias, **window
            )
    weights, scales, bias = v.any(np.uint8, 8, 4), 2 ** v.uniform(-6, -4, 4).round(), v.normal(4)
    for scale, zero in (0.125, np.uint8(120)), (scales, v.any(np.uint8, 4)):
        yield from grid(f"{MICROSOFT}.DynamicQuantizeMatMul", v.normal(2, 3, 8), weights, scale, zero, bias)
        inputs = v.any(np.uint8, 2, 3, 8), weights, 0.5, scale, np.uint8(9), zero, bias
        yield from grid(f"{MICROSOFT}.MatMulIntegerToFloat", *inputs)
    for zero in None, v.any(np.uint8, 3):
        inputs = v.normal(2, 32), v.any(np.uint8, 3, 2, 8), v.uniform(0.1, 1, 6), zero
        yield from grid(f"{MICROSOFT}.MatMulNBits", *inputs, K=[32], N=[3], bits=[4], block_size=[16])
    for bits in 4, 8:
        inputs = v.any(np.uint8, 5, 4 * bits), v.integers(0, 4, 3), v.uniform(0.1, 1, 5, 2)
        yield from grid(f"{MICROSOFT}.GatherBlockQuantized", *inputs, bits=[bits], block_size=[16])
    yield from four_bits(v)
    parts = [each for _ in range(2) for each in (v.any(np.uint8, 3, 4), 0.5, np.uint8(9))]
    yield from grid(f"{MICROSOFT}.QLinearWhere", v.normal(3, 4) > 0, *parts, 0.25, np.uint8(30))


def four_bits(v: Values) -> Iterator[Case]:
    for kind, values in ("int4", v.integers(-8, 7, 15)), ("uint4", v.integers(0, 15, 15)):
        pairs = np.append(values, 0).reshape(-1, 2) & 15
        packed = ", ".join(map(str, pairs[:, 0] | pairs[:, 1] << 4))
        for scales, settings in (
            ("[5] s = {1, 2, 4, 8, 16}", ""),
            ("[3, 2] s = {1, 2, 3, 4, 5, 6}", "<block_size = 3>"),
        ):
            text = f"""{kind}_weights (float[2, 3] x) => (float[2, 5] y)
                <{kind}[3, 5] stored = {{{packed}}}, float{scales}> {{
                w = DequantizeLinear{settings}(stored, s)  y = MatMul(x, w)
            }}"""
            yield from parsed("DequantizeLinear", text, v.normal(2, 3))


def groups() -> Iterator[Case]:
    v = Values("groups")
    layers = {
        "Conv": ("(a, w)", [3, 3, 2, 2]),
        "MatMul": ("(a, w)", [4, 5]),
        "Add": ("(a, w)", [3, 1, 4]),
        "Resize": ('(a, "", twice)', [1]),
        "Gather": ("<axis = 2>(a, picks)", [1]),
        "MaxPool": ("<kernel_shape = [2, 2]>(a)", [1]),
        "GlobalAveragePool": ("(a)", [1]),
    }
    for kind, step in ("uint8", 1 / 16), ("uint16", 1 / 256), ("int16", 1 / 256):
        for operator, (call, shape) in layers.items():
            text = f"""{operator}_{kind} (float[1, 3, 4, 4] x, int8{shape} stored) => ({kind}[?, ?, ?, ?] y)
                <float s = {{{step}}}, {kind} z = {{100}}, float ws = {{0.015625}},
                 float[4] twice = {{1, 1, 2, 2}}, int64[2] picks = {{3, 0}}> {{
                q = QuantizeLinear(x, s, z)  a = DequantizeLinear(q, s, z)  w = DequantizeLinear(stored, ws)
                b = {operator}{call}  y = QuantizeLinear(b, s, z)
            }}"""
            yield from parsed(operator, text, v.normal(1, 3, 4, 4), v.any(np.int8, *shape))


def microsoft() -> Iterator[Case]:
    v, zero = Values("microsoft"), np.uint8(100)
    x, other = ((v.any(np.uint8, 2, 4, 4, 4), 0.125, zero) for _ in range(2))
    window: dict[str, Any] = {"kernel_shape": [[2, 2]], "strides": [None, [2, 2]], "channels_last": [0, 1]}
    settings: dict[str, dict[str, Any]] = {
        "QLinearAveragePool": window,
        "QLinearGlobalAveragePool": {"channels_last": [0, 1]},
        "QLinearLeakyRelu": {"alpha": [0.25]},
    }
    for operator, choices in settings.items():
        yield from grid(f"{MICROSOFT}.{operator}", *x, 1 / 128, zero, **choices)
    for operator in "QLinearAdd", "QLinearMul":
        yield from grid(f"{MICROSOFT}.{operator}", *x, *other, 1 / 64, zero)
    yield from grid(f"{MICROSOFT}.QLinearSigmoid", *x, 1 / 256, np.uint8(0))
    yield from grid(f"{MICROSOFT}.QLinearSoftmax", *x, 1 / 256, np.uint8(0), axis=[1, -1], opset=[13])
    yield from grid(f"{MICROSOFT}.QLinearConcat", 0.125, zero, *x, *other, axis=[1, -1])
    a, b = ((v.any(np.uint8, 4, 4), 0.125, zero) for _ in range(2))
    bias = v.integers(-99, 99, 4, dtype=np.int32)
    flags: dict[str, Any] = {"transA": [None, 1], "transB": [None, 1], "alpha": [None, 0.5]}
    yield from grid(f"{MICROSOFT}.QGemm", *a, *b, bias, 4.0, zero, **flags)


def cases() -> Iterator[Case]:
    for group in conversions, products, groups, microsoft:
        yield from group()
