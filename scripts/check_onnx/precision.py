"""Holds the engine and its float64 arbiter to NumPy in float64, on inputs on which floats lose digits."""

import base64
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import onnx.parser
from scipy import signal, special

from scripts.check_onnx import judge
from scripts.check_onnx.cases import Case, Values

# Of the output's largest value. The engine's is a quarter of what `verify` allows a runtime.
TOLERANCES = {"engine": 2**-17, "arbiter": 1e-10}
EPSILON = float(np.float32(1e-5))
Formula = Callable[..., np.ndarray]


def standard(x: np.ndarray, *axes: int) -> np.ndarray:
    return np.asarray((x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + EPSILON))


def local_norm(x: np.ndarray) -> np.ndarray:
    sums = signal.convolve(x * x, np.ones((1, 5, 1, 1)), "same", "direct")
    return np.asarray(x / (1 + 0.5 / 5 * sums) ** 0.75)


# The nodes from `x`, `w` and `b` to `y`, the shapes of those inputs, and what they mean.
OPERATORS: list[tuple[str, list[list[int]], Formula]] = [
    ("y = LayerNormalization(x, w, b)", [[1, 9, 160], [160], [160]], lambda x, w, b: standard(x, 2) * w + b),
    (
        "y = com.microsoft.SkipLayerNormalization <epsilon = 1e-5> (x, x, w, b)",
        [[1, 9, 768], [768], [768]],
        lambda x, w, b: standard(2 * x, 2) * w + b,
    ),
    (
        "y = InstanceNormalization(x, w, b)",
        [[2, 3, 55, 55], [3], [3]],
        lambda x, w, b: standard(x, 2, 3) * w[:, None, None] + b[:, None, None],
    ),
    (
        "y = GroupNormalization <num_groups = 2> (x, w, b)",
        [[1, 6, 500], [6], [6]],
        lambda x, w, b: standard(x.reshape(2, -1), 1).reshape(x.shape) * w[:, None] + b[:, None],
    ),
    (
        "y = MeanVarianceNormalization(x)",
        [[1, 3, 30, 30]],
        lambda x: (x - x.mean((2, 3), keepdims=True)) / (x.std((2, 3), keepdims=True) + 1e-9),
    ),
    ("m = ReduceMean(x, last)  y = Sub(x, m)", [[1, 9, 160]], lambda x: x - x.mean(2, keepdims=True)),
    (
        "y = RMSNormalization(x, w)",
        [[4, 768], [768]],
        lambda x, w: x / np.sqrt((x * x).mean(1, keepdims=True) + EPSILON) * w,
    ),
    (
        "v = Abs(w)  y = BatchNormalization(x, w, b, b, v)",
        [[1, 8, 9], [8], [8]],
        lambda x, w, b: ((x[0].T - b) / np.sqrt(abs(w) + EPSILON) * w + b).T,
    ),
    ("y = LpNormalization(x)", [[2, 2048]], lambda x: x / np.linalg.norm(x, axis=1, keepdims=True)),
    ("y = LpNormalization <axis = 0> (x)", [[512, 9]], lambda x: x / np.linalg.norm(x, axis=0)),
    ("y = LRN <size = 5, alpha = 0.5> (x)", [[1, 16, 3, 3]], local_norm),
    ("y = GlobalAveragePool(x)", [[1, 3, 112, 112]], lambda x: x.mean((2, 3))),
    (
        "t = Transpose <perm = [0, 3, 1, 2]> (x)  y = GlobalAveragePool(t)",
        [[1, 112, 112, 3]],
        lambda x: x.mean((1, 2)),
    ),
    ("y = AveragePool <kernel_shape = [56, 56]> (x)", [[1, 2, 56, 56]], lambda x: x.mean((2, 3))),
    ("y = ReduceMean(x, second)", [[1, 16000, 3]], lambda x: x.mean(1)),
    ("y = ReduceMean(x)", [[1, 16000, 3]], lambda x: x.mean()),
    ("y = ReduceSum(x, second)", [[1, 16000, 3]], lambda x: x.sum(1)),
    ("y = ReduceSum(x, last)", [[3, 16000]], lambda x: x.sum(1)),
    ("y = ReduceL1(x, second)", [[1, 3136, 3]], lambda x: abs(x).sum(1)),
    ("y = ReduceL2(x, second)", [[1, 3136, 3]], lambda x: np.linalg.norm(x, axis=1)),
    ("y = ReduceSumSquare(x, second)", [[1, 3136, 3]], lambda x: (x * x).sum(1)),
    ("y = ReduceLogSumExp(x, last)", [[3, 1000]], lambda x: special.logsumexp(x, 1)),
    ("y = Softmax(x)", [[2, 21843]], lambda x: special.softmax(x, 1)),
    ("y = Softmax <axis = 0> (x)", [[1000, 3]], lambda x: special.softmax(x, 0)),
    ("y = LogSoftmax(x)", [[2, 21843]], lambda x: special.log_softmax(x, 1)),
    ("y = Gemm(x, w, b)", [[2, 256], [256, 9], [9]], lambda x, w, b: x @ w + b),
    (
        "y = Conv(x, w, b)",
        [[1, 16, 9, 9], [4, 16, 3, 3], [4]],
        lambda x, w, b: np.array(
            [signal.correlate(x[0], w[at], "valid", "direct") + b[at] for at in range(4)]
        ),
    ),
]
# An error in these counts against 1 at least, as in `verify`.
FUNCTIONS: dict[str, Formula] = {
    "Elu": lambda x: np.maximum(x, 0) + np.expm1(np.minimum(x, 0)),
    "Erf": special.erf,
    "Gelu": lambda x: x * special.ndtr(x),
    'Gelu <approximate = "tanh">': lambda x: (
        x / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3)))
    ),
    "HardSwish": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
    "Mish": lambda x: x * np.tanh(np.logaddexp(x, 0)),
    "Sigmoid": special.expit,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Tanh": np.tanh,
}


def extremes(v: Values, shape: list[int]) -> Iterator[tuple[str, np.ndarray]]:
    """The kinds of input that `verify` makes."""
    for high in 0.37, 31.7, 1019.3:
        yield f"noise up to {high}", v.uniform(-high / 2, high, *shape)
        yield f"both ends of {high}", np.where(v.normal(*shape) > 0, high, -high / 3)
        yield f"all {high}", np.full(shape, high)
        yield f"all {-high}", np.full(shape, -high)
        yield f"close to {high}", high + v.uniform(-high / 128, high / 128, *shape)


def cases() -> Iterator[Case]:
    functions = [(f"y = {name} (x)", [[1, 999]], formula) for name, formula in FUNCTIONS.items()]
    for nodes, shapes, formula in OPERATORS + functions:
        v = Values(nodes)
        inputs = ", ".join(f"float{shape} {name}" for name, shape in zip("xwb", shapes, strict=False))
        model = onnx.parser.parse_model(
            '<ir_version: 10, opset_import: ["": 23, "com.microsoft": 1]>'
            f"model ({inputs}) => (float y) <int64[1] last = {{-1}}, int64[1] second = {{1}}> {{ {nodes} }}"
        )
        others = [v.normal(*shape) for shape in shapes[1:]]
        for kind, x in extremes(v, shapes[0]):
            given: list[Any] = [x.astype(np.float32), *others]
            expected = formula(*(each.astype(np.float64) for each in given))
            floor = float(formula in FUNCTIONS.values())
            yield Case(f"{nodes}, on {kind}", nodes, model, given, [expected], floor)


def problems(command: str) -> list[str]:
    tried = list(cases())
    found = []
    for case, [answer] in zip(
        tried, judge.answers(command, [case.with_fed(1) for case in tried]), strict=True
    ):
        if not answer.get("precise"):
            found.append(f"{case.name}: {answer.get('refused') or answer.get('failed') or 'no arbiter'}")
            continue
        expected = np.ravel(case.expected[0])
        largest = max(np.abs(expected).max(), case.tolerance)
        for who, field, dtype in ("engine", "bytes", np.float32), ("arbiter", "precise", np.float64):
            error = np.abs(np.frombuffer(base64.b64decode(answer[field]), dtype) - expected).max()
            if not error <= TOLERANCES[who] * largest:
                found.append(f"{case.name}: the {who} is off by {error:.1e}, in values up to {largest:.1e}")
    return found
