"""Operators that work element by element, on ordinary values and on extreme ones."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto

from scripts.check_onnx.cases import MICROSOFT, Case, Values, floats, grid

ORDINARY = floats(-6, -3, -2.5, -1.5, -1, -0.5, -0.1, -1e-4, 0, 1e-4, 0.1, 0.5, 1, 1.5, 2.5, 3, 6)
EXTREME = floats(-1e9, -1e4, -200, -90, -20, 20, 90, 200, 1e4, 1e9)
PLAIN = """Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cosh Erf Exp Floor HardSwish Identity IsNaN Log Mish Neg
    Reciprocal Relu Round Sigmoid Sign Sinh Softplus Softsign Sqrt Tanh"""
WITH_SETTINGS: dict[str, dict[str, Any]] = {
    "Celu": {"alpha": [None, 0.5, 2.0]},
    "Elu": {"alpha": [None, 0.3]},
    "Gelu": {"approximate": [None, "none", "tanh"]},
    "HardSigmoid": {"alpha": [None, 1 / 6, -0.5], "beta": [None, 0.3]},
    "LeakyRelu": {"alpha": [None, 0.2, -0.5, 3.0]},
    "Selu": {"alpha": [None, 2.0], "gamma": [None, 0.5]},
    "Shrink": {"bias": [None, 1.5], "lambd": [None, 1.0]},
    "Swish": {"alpha": [None, 1.702], "versions": (24,)},
    "ThresholdedRelu": {"alpha": [None, 0.5, -1.0]},
    "Affine": {"alpha": [2.0], "beta": [0.5], "versions": (8,)},
    "ParametricSoftplus": {"alpha": [2.0], "beta": [0.5], "versions": (8,)},
    "ScaledTanh": {"alpha": [2.0], "beta": [0.5], "versions": (8,)},
    f"{MICROSOFT}.Gelu": {},
    f"{MICROSOFT}.FastGelu": {},
    f"{MICROSOFT}.QuickGelu": {"alpha": [None, 1.0]},
}
TYPES = "FLOAT DOUBLE FLOAT16 INT8 UINT8 INT16 UINT16 INT32 INT64 BOOL"


def unary() -> Iterator[Case]:
    for x in ORDINARY, EXTREME:
        for operator in PLAIN.split():
            yield from grid(operator, x, versions=(9, 22))
        for operator, settings in WITH_SETTINGS.items():
            yield from grid(operator, x, **settings)
        for operator in "Abs Exp Floor Log Neg Reciprocal Relu Round Sigmoid Sign Sqrt Tanh".split():
            yield from grid(operator, x.astype(np.float64))
    for operator in "Cos Sin Tan".split():
        yield from grid(operator, ORDINARY)
    for operator in "Abs Neg Sign Relu".split():
        for dtype in np.int8, np.int32:
            yield from grid(operator, ORDINARY.astype(dtype))
    gaps = floats(np.nan, np.inf, -np.inf, 1)
    yield from grid("IsInf", gaps, detect_negative=[None, 0], detect_positive=[None, 0])
    yield from grid("IsNaN", gaps)
    yield from grid("Not", ORDINARY > 0)
    yield from grid("Dropout", ORDINARY, versions=(7, 10), ratio=[None, 0.3])
    yield from grid("Dropout", ORDINARY, 0.3, False, outputs=2)
    yield from grid("Clip", ORDINARY, versions=(7,), min=[None, -1.0], max=[None, 2.0])
    for x in ORDINARY, ORDINARY.astype(np.float64), ORDINARY.astype(np.int64):
        for low, high in (-1, None), (None, 2), (-1, 2), (2, -1), (None, None):
            yield from grid("Clip", x, *(each and np.array(each, x.dtype) for each in (low, high)))


def casts() -> Iterator[Case]:
    targets = [getattr(TensorProto, name) for name in TYPES.split()]
    for dtype in np.float32, np.float64, np.float16, np.uint8, np.int32, np.int64, np.bool_:
        yield from grid("Cast", np.array([0, 0.4, 0.6, 1.5, 2.5, 99.9, 127]).astype(dtype), to=targets)
    signed = [TensorProto.INT8, TensorProto.INT32, TensorProto.INT64, TensorProto.BOOL, TensorProto.FLOAT16]
    yield from grid("Cast", ORDINARY, to=signed)
    yield from grid("Cast", np.array([-129, -1, 256, 300, 70000, 2**40 + 1]), to=targets)
    for dtype in np.int64, np.int32, np.float64, np.bool_:
        yield from grid("CastLike", ORDINARY, np.zeros(1, dtype))


def binary() -> Iterator[Case]:
    v = Values("binary")
    dtype: Any
    comparisons = "Equal Greater GreaterOrEqual Less LessOrEqual".split()
    shapes: Any = (
        ([2, 3, 4], [2, 3, 4]),
        ([2, 3, 4], [3, 1]),
        ([4], [2, 3, 1]),
        ([], [3]),
        ([2, 1, 4], [1, 3, 1]),
    )
    for operator in "Add Sub Mul Div Max Min Sum Mean".split() + comparisons:
        for a, b in shapes:
            yield from grid(operator, v.normal(*a).round(), v.normal(*b).round() + np.float32(0.0))
    # tract rewrites an operator when one side is such a constant.
    for constant in 0, 1, -1, 2, 3, 4, 0.5, -0.5, -2:
        for dtype in np.float32, np.float64, np.int32, np.int64:
            x, c = (ORDINARY * 3).astype(dtype), np.array(constant).astype(dtype)
            is_float = np.issubdtype(dtype, np.floating)
            for operator in "Add Sub Mul Div Pow Max Min".split():
                if c == constant and (is_float or operator not in ("Div", "Pow") or constant > 0):
                    yield from grid(operator, x, c)
    for operator in "Add Sub Mul Div Max Min".split() + comparisons:
        yield from grid(operator, np.array([2**40 + 1, -(2**53) - 1, 7]), np.array([3, -5, 7]))
        for dtype in np.uint8, np.int8:
            yield from grid(operator, v.any(dtype, 20), v.integers(1, 127, 20, dtype=dtype))
    for dtype in np.int32, np.int64, np.float32:
        a, b = np.array([-7, 7, -7, 7, 0, 6, -6], dtype), np.array([3, -3, -3, 3, 2, -3, 3], dtype)
        yield from grid("Mod", a, b, fmod=[None, 0, 1])
        yield from grid("Mod", a, np.array(4, dtype), fmod=[0, 1])
        yield from grid("Div", a, b)
        yield from grid("Pow", ORDINARY, np.array(3, dtype))
        yield from grid("Pow", np.array([1, 2, 9, 16], dtype), floats(0.5, 3, 0.5, 2))
    for operator in "And Or Xor Equal".split():
        yield from grid(operator, v.normal(3, 4) > 0, v.normal(4) > 0)
    for operator in "BitwiseAnd BitwiseOr BitwiseXor".split():
        yield from grid(operator, v.any(np.int32, 3, 4), v.any(np.int32, 4))
    yield from grid("BitwiseNot", v.any(np.int32, 4))
    shifts = v.integers(0, 7, 9, dtype=np.uint8)
    yield from grid("BitShift", v.any(np.uint8, 9), shifts, direction=["LEFT", "RIGHT"])
    for operator in "Sum Mean Max Min".split():
        yield from grid(operator, v.normal(2, 3))
        yield from grid(operator, v.normal(2, 3), v.normal(3), v.normal(2, 1))
    for slope in [1], [4], [3, 1], [2, 3, 4]:
        yield from grid("PRelu", v.normal(2, 3, 4), v.normal(*slope), versions=(7, 16))
    for a, b in shapes:
        yield from grid("Where", v.normal(*a) > 0, v.normal(*b), v.normal(*a))
    yield from grid("Where", ORDINARY > 0, np.int64(2**40), ORDINARY.astype(np.int64))
    for operator in "BiasGelu", "FastGelu":
        yield from grid(f"{MICROSOFT}.{operator}", v.normal(2, 3, 4), v.normal(4))
    yield from grid("ImageScaler", v.normal(2, 3, 4, 5), versions=(7,), scale=[0.5], bias=[[1.0, -2.0, 3.0]])


def cases() -> Iterator[Case]:
    for group in unary, casts, binary:
        yield from group()
