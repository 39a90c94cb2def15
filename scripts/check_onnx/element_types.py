"""Each operator on each element type that ONNX Runtime has it for. tract lacks some until it runs."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from scripts.check_onnx.cases import Case, Values, grid

TYPES = np.float64, np.float16, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.int64, np.bool_
UNARY = """Abs ArgMax ArgMin Ceil Cos Elu Erf EyeLike Floor Gelu HardSigmoid Hardmax IsInf IsNaN LeakyRelu Log
    LpNormalization Neg Reciprocal ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean
    ReduceMin ReduceProd ReduceSum ReduceSumSquare Relu Selu Shrink Sign Sin Softmax Softplus Softsign
    Sqrt Transpose Trilu"""
BINARY = """Add Div Equal Gemm Greater GreaterOrEqual Less LessOrEqual MatMul Max Mean Min Mul Pow PRelu Sub
    Sum"""


def cases() -> Iterator[Case]:
    v = Values("types")
    for dtype in TYPES:
        a, b = (v.integers(0 if dtype == np.bool_ else 1, 2, 3, 3).astype(dtype) for _ in range(2))
        image = a.reshape(1, 1, 3, 3)
        calls: list[tuple[str, tuple[Any, ...], dict[str, Any]]] = [
            *((operator, (a,), {}) for operator in UNARY.split()),
            *((operator, (a, b), {}) for operator in BINARY.split()),
            ("Where", (v.normal(3) > 0, a, b), {}),
            ("Clip", (a, np.array(1, dtype), np.array(1, dtype)), {}),
            ("Concat", (a, b), {"axis": [1]}),
            ("Conv", (image, image), {}),
            ("CumSum", (a, 1), {}),
            ("Einsum", (a, b), {"equation": ["ij,jk"]}),
            ("Expand", (a, [2, 1, 1]), {}),
            ("Gather", (a, [2, 0]), {}),
            ("GatherElements", (a, [[2, 0, 1]]), {}),
            ("LayerNormalization", (a, b[0]), {}),
            ("MaxPool", (image,), {"kernel_shape": [[2, 2]]}),
            ("Pad", (a, [1, 0, 0, 2]), {}),
            ("Resize", (image, None, None, [1, 1, 4, 5]), {}),
            ("ScatterND", (a, [[2]], b[:1]), {"reduction": [None, "add"]}),
            ("Tile", (a, [2, 1]), {}),
            ("TopK", (a, [2]), {"outputs": 2}),
        ]
        for operator, inputs, choices in calls:
            with contextlib.suppress(ValueError):
                yield from grid(operator, *inputs, **choices)
