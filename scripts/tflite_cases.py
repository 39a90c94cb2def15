"""Random cases of each TFLite operator. A case adds operators to a graph and returns its result."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_graph import TIE_SCALES, Graph, Quantization

Case = Callable[[Graph], int]


def activation(g: Graph) -> int:
    kinds = schema.ActivationFunctionType
    return int(g.pick(kinds.NONE, kinds.NONE, kinds.NONE, kinds.RELU, kinds.RELU6, kinds.RELU_N1_TO_1))


def weighted(g: Graph, x: int, shape: list[int], axis: int, bias: bool) -> tuple[list[int], Quantization]:
    """The inputs of a convolution or dense layer, and a quantization that suits its output."""
    channels = shape[axis]
    if g.is_float:
        weights = g.constant(g.values(shape))
        if g.between(0, 2) == 0:
            weights = g.apply("DEQUANTIZE", [g.constant(g.values(shape, "float16"))])
        return [x, weights, g.constant(g.values([channels])) if bias else -1], None
    scale, zero_point = g.quantization() or (1, 0)
    values, scales, zero_points = g.values(shape), np.array([scale], "float32"), [zero_point]
    if g.dtype == "int8":
        factors = [g.pick(1, 0.5, g.rng.uniform(0.2, 1.5)) for _ in range(g.pick(1, channels, channels))]
        values, scales, zero_points = (
            values.clip(-127),
            scales * np.array(factors, "float32"),
            [0] * len(factors),
        )
    spread = 100 * math.sqrt(math.prod(shape) / channels)
    if g.between(0, 2) == 0:
        # Small weights allow a large multiplier, with which ties are common.
        values, spread = (values // 64 - 1 + zero_point * (g.dtype == "uint8")).astype(g.dtype), spread / 64
    product = g.scale(x) * scale
    output = g.quantization(product * g.pick(spread, 2 ** round(math.log2(spread)), 2 * round(spread)))
    offsets = g.rng.uniform(-30 * spread, 30 * spread, channels).astype("int32")
    biases = g.constant(offsets, (g.scale(x) * scales, [0] * len(scales))) if bias else -1
    return [x, g.constant(values, (scales, zero_points), axis), biases], output


def convolution(g: Graph, depthwise: bool) -> int:
    kernel, dilation = g.pick([1, 1], [3, 3], [3, 3], g.shape(2, 4)), g.pick([1, 1], [1, 1], g.shape(2, 3))
    size = [(side - 1) * step + g.between(1, 5) for side, step in zip(kernel, dilation, strict=True)]
    options = schema.DepthwiseConv2DOptionsT() if depthwise else schema.Conv2DOptionsT()
    options.padding, options.fusedActivationFunction = g.between(0, 1), activation(g)
    options.strideH, options.strideW = g.pick([1, 1], [2, 2], g.shape(2, 3))
    options.dilationHFactor, options.dilationWFactor = dilation
    if depthwise:
        channels, options.depthMultiplier = g.pick((1, 3), (3, 2), (8, 1), (19, 1))
        shape = [1, *kernel, channels * options.depthMultiplier]
    else:
        groups, depth, filters = g.pick((1, 1, 4), (1, 3, 8), (1, 9, 3), (1, 2, 17), (2, 3, 2), (3, 1, 1))
        channels, shape = groups * depth, [groups * filters, *kernel, depth]
    x = g.operand([g.pick(1, 1, 2) if channels < 9 else 1, *size, channels])
    inputs, output = weighted(g, x, shape, 3 if depthwise else 0, True)
    return g.apply("DEPTHWISE_CONV_2D" if depthwise else "CONV_2D", inputs, output, options)


def fully_connected(g: Graph) -> int:
    depth, units = g.pick((1, 9), (3, 17), (16, 4), (37, 3))
    x = g.operand([*g.pick([1], [7], [2, 5]), depth])
    inputs, output = weighted(g, x, [units, depth], 0, g.pick(True, True, False))
    options = schema.FullyConnectedOptionsT(activation(g), keepNumDims=g.pick(True, False))
    return g.apply("FULLY_CONNECTED", inputs, output, options)


def binary(g: Graph, name: str, options: type | None = None) -> int:
    whole = [*g.shape(g.between(1, 3), 4), g.pick(3, 8, 17)]
    shapes = [whole, g.pick(whole, whole, whole[-1:], [], [g.pick(1, side) for side in whole])]
    if g.between(0, 4) == 0:
        shapes[0] = [g.pick(1, side) for side in whole]
    shared = g.quantization() if name in ("MAXIMUM", "MINIMUM") else None
    left = g.operand(shapes[0], shared)
    if name == "DIV":
        right = g.constant(np.asarray(np.abs(g.values(shapes[1])) + 1))
    elif shapes[1] and g.between(0, 2):
        right = g.operand(shapes[1], shared)
    else:
        right = g.constant(np.asarray(g.values(shapes[1])), shared or g.quantization())
    product = g.scale(left) * g.scale(right) * g.pick(20, 64, 100, g.rng.uniform(30, 200))
    output = shared or g.quantization(product if name == "MUL" else None)
    inputs = g.pick([left, right], [left, right] if name == "DIV" else [right, left])
    return g.apply(name, inputs, output, options and options(activation(g)))


def prelu(g: Graph) -> int:
    slopes = g.constant(g.values(g.pick([7], [1, 1, 7], [1, 3, 4, 7])), g.quantization(g.pick(0.01, 1 / 128)))
    return g.apply("PRELU", [g.operand([1, 3, 4, 7]), slopes], g.quantization())


def pool(g: Graph, name: str) -> int:
    (height, width), stride = g.shape(2, 4), g.shape(2, 3)
    x = g.operand([g.between(1, 2), height + g.between(0, 4), width + g.between(0, 4), g.pick(1, 3, 17)])
    options = schema.Pool2DOptionsT(g.between(0, 1), *stride, width, height, activation(g))
    return g.apply(name, [x], g.like(x), options)


def reduce(g: Graph, name: str) -> int:
    axes = g.pick([1, 2], [1, 2], [2, 1], [-1], [2, 3], [0, 2], [1, 1], [0, 1, 2, 3])
    shape = g.shape(4, 2) if name == "REDUCE_PROD" else [g.between(1, 2), *g.shape(2, 7), g.pick(3, 19)]
    x = g.operand(shape)
    count = math.prod(shape[axis] for axis in set(axes))
    output = g.pick(g.like(x), g.quantization(g.scale(x) * g.pick(0.5, 0.7)), g.quantization())
    output = {"MEAN": output, "SUM": g.quantization(g.scale(x) * count * g.pick(0.4, 1))}.get(name, g.like(x))
    return g.apply(name, [x, g.integers(axes)], output, schema.ReducerOptionsT(g.pick(True, False)))


def probabilities(g: Graph) -> Quantization:
    return None if g.is_float else (1 / 256, np.iinfo(g.dtype).min)


def softmax(g: Graph) -> int:
    shape = g.pick([40, 2], [20, 10], [2, 3, 7], [1, 1], [1, 300])
    x = g.operand(shape, g.quantization(g.pick(None, None, 0.002, 0.9, 40)))
    return g.apply("SOFTMAX", [x], probabilities(g), schema.SoftmaxOptionsT(g.pick(1, 1, 0.37, 2)))


def unary(g: Graph, name: str) -> int:
    """Integer forms get each of the 256 inputs."""
    x = g.operand([2, 37]) if g.is_float else g.constant(np.arange(256).astype(g.dtype), g.quantization())
    if name in ("SQRT", "RSQRT", "LOG"):
        x = g.apply("EXP", [x])
    output = {"LOGISTIC": probabilities(g), "TANH": g.quantization(g.pick(1 / 128, 0.01))}
    options = {
        "LEAKY_RELU": schema.LeakyReluOptionsT(g.pick(0.01, 0.1, 0.2, 0.5, 0, 1.5, -0.3)),
        "GELU": schema.GeluOptionsT(g.pick(True, False)),
        "L2_NORMALIZATION": schema.L2NormOptionsT(),
    }
    return g.apply(name, [x], output.get(name, g.quantization()), options.get(name))


def quantize(g: Graph) -> int:
    dtype = g.pick("int8", "uint8")
    x = g.operand([300])
    output = g.quantization(g.pick(None, None, 0.02 if g.is_float else g.scale(x)), dtype)
    return g.apply("QUANTIZE", [x], output, dtype=dtype)


def dequantize(g: Graph) -> int:
    if g.between(0, 1):
        return g.apply("DEQUANTIZE", [g.operand([3, 20])], dtype="float32")
    axis = g.between(0, 2)
    parameters = zip(*(g.quantization() or () for _ in range(3)), strict=True)
    weights = g.constant(g.values([3, 3, 3]), (next(parameters), next(parameters)), axis)
    return g.apply("DEQUANTIZE", [weights], dtype="float32")


def cast(g: Graph) -> int:
    x = g.operand([50])
    middle = g.pick("int32", "int64", "int8", *([] if g.is_float else ["uint8", "float32"]))
    return g.apply("CAST", [g.apply("CAST", [x], dtype=middle)], dtype="float32")


def concatenation(g: Graph) -> int:
    shape, output = g.shape(g.between(2, 4)), g.quantization()
    axis = g.between(-len(shape), len(shape) - 1)
    parts = []
    for _ in range(g.between(1, 3)):
        shape[axis] = g.between(1, 4)
        parts.append(g.operand(shape, g.pick(output, None, None) if g.dtype == "uint8" else output))
    return g.apply("CONCATENATION", parts, output, schema.ConcatenationOptionsT(axis))


def pack(g: Graph) -> int:
    shape, output = g.shape(2), g.quantization()
    parts = [g.operand(shape, output) for _ in range(2)]
    return g.apply("PACK", parts, output, schema.PackOptionsT(2, g.between(-3, 2)))


def split(g: Graph, name: str) -> int:
    shape, axis = g.shape(3), g.between(-3, 2)
    shape[axis] = 3 if name == "UNPACK" else 6
    x = g.operand(shape)
    parts = [g.tensor([], g.like(x)) for _ in range(3)]
    if name == "SPLIT":
        g.node(name, [g.integers(axis), x], parts, schema.SplitOptionsT(3))
    elif name == "SPLIT_V":
        g.node(name, [x, g.integers([1, -1, 2]), g.integers(axis)], parts, schema.SplitVOptionsT(3))
    else:
        g.node(name, [x], parts, schema.UnpackOptionsT(3, axis))
    return int(g.pick(*parts))


def pad(g: Graph, name: str) -> int:
    rank = g.between(1, 4)
    x = g.operand(g.shape(rank, 4))
    inputs = [x, g.integers(g.rng.integers(0, 3, [rank, 2]), g.pick("int32", "int64"))]
    if name == "PADV2":
        inputs.append(g.constant(g.values([1]), g.like(x)))
    return g.apply(name, inputs, g.like(x))


def transpose(g: Graph) -> int:
    rank = g.between(2, 5)
    x = g.operand(g.shape(rank, 4))
    return g.apply("TRANSPOSE", [x, g.integers(g.rng.permutation(rank) - g.pick(0, rank))], g.like(x))


def reshape(g: Graph) -> int:
    """Flattens as Keras does with an open batch size, after adding and dropping axes."""
    x = g.operand([g.between(2, 3), 1, g.between(1, 4), 5])
    x = g.apply("EXPAND_DIMS", [x, g.integers(g.pick(-1, 4))], g.like(x))
    x = g.apply("SQUEEZE", [x], g.like(x), schema.SqueezeOptionsT(g.pick([], [1], [-1, 1])))
    if g.between(0, 2) == 0:
        return g.apply("RESHAPE", [x], g.like(x), schema.ReshapeOptionsT([5, -1]))
    shape = g.apply("SHAPE", [x], None, schema.ShapeOptionsT(schema.TensorType.INT32), "int32")
    first = [shape, g.integers([0]), g.integers([1]), g.integers([1])]
    batch = g.apply("STRIDED_SLICE", first, None, schema.StridedSliceOptionsT(shrinkAxisMask=1), "int32")
    flat = g.apply("PACK", [batch, g.integers(-1)], None, schema.PackOptionsT(2, 0), "int32")
    return g.apply("RESHAPE", [x, flat], g.like(x))


def strided_slice(g: Graph) -> int:
    x = g.operand([5, 5, 5, 5])
    ranges = [(1, 4, 1), (0, 99, 2), (-4, -1, 2), (4, 0, -1), (-1, -99, -2), (3, 1, -3), (2, 3, 1)]
    chosen = [g.pick(*ranges) for _ in range(g.between(2, 4))]
    options = schema.StridedSliceOptionsT(g.between(0, 15), g.between(0, 15))
    special, position = g.pick(None, "shrinkAxisMask", "ellipsisMask", "newAxisMask"), g.between(0, 1)
    if special:
        chosen[position] = g.pick((2, 3, 1), (-1, 0, 1))
        setattr(options, special, 1 << position)
    return g.apply("STRIDED_SLICE", [x, *map(g.integers, zip(*chosen, strict=True))], g.like(x), options)


def slice_(g: Graph) -> int:
    x, dtype = g.operand([4, 5, 6]), g.pick("int32", "int64")
    begin, size = [g.between(0, 2) for _ in range(3)], [g.pick(-1, 1, 2) for _ in range(3)]
    return g.apply("SLICE", [x, g.integers(begin, dtype), g.integers(size, dtype)], g.like(x))


def gather(g: Graph) -> int:
    x, indices = g.operand([3, 4, 5]), g.integers(g.pick(1, [2, 0, 2], [[0, 1], [2, 1]]))
    return g.apply("GATHER", [x, indices], g.like(x), schema.GatherOptionsT(g.between(-1, 2)))


def arg_max(g: Graph) -> int:
    """The cast keeps the indices from being taken for a classifier's labels."""
    dtype = g.pick("int32", "int64")
    options = schema.ArgMaxOptionsT(getattr(schema.TensorType, dtype.upper()))
    index = g.apply("ARG_MAX", [g.operand([2, 30, 9]), g.integers(g.between(-1, 2))], None, options, dtype)
    return g.apply("CAST", [index], dtype="float32")


def batch_matmul(g: Graph) -> int:
    flip_left, flip_right = g.pick(True, False), g.pick(True, False)
    left = g.operand([2, 3, *([5, 4] if flip_left else [4, 5])])
    right = g.operand([*g.pick([2, 3], [1, 3], []), *([6, 5] if flip_right else [5, 6])])
    output = g.quantization(g.scale(left) * g.scale(right) * g.pick(200, 256, g.rng.uniform(100, 400)))
    return g.apply("BATCH_MATMUL", [left, right], output, schema.BatchMatMulOptionsT(flip_left, flip_right))


def log_softmax(g: Graph) -> int:
    output = None if g.is_float else (1 / 16, np.iinfo(g.dtype).max)
    return g.apply("LOG_SOFTMAX", [g.operand(g.pick([40, 2], [20, 10], [1, 300]))], output)


def inverse_root(g: Graph) -> int:
    scale = 10 ** g.rng.uniform(-3, 0)
    x = g.constant(np.arange(256).astype("int8"), (scale, -128))
    return g.apply("RSQRT", [x], (g.rng.uniform(0.2, 1) / 255 / math.sqrt(scale), -128))


def resize(g: Graph) -> int:
    x = g.operand([g.between(1, 2), *g.shape(2, 9), 3])
    options = schema.ResizeBilinearOptionsT(*g.pick((False, False), (True, False), (False, True)))
    return g.apply("RESIZE_BILINEAR", [x, g.integers(g.shape(2, 9))], g.like(x), options)


def blocks(g: Graph, name: str) -> int:
    """Converters put these two around a convolution to dilate it."""
    block = g.shape(g.between(1, 2), 3)
    edges = g.rng.integers(0, 2, [len(block), 2])
    if name == "SPACE_TO_BATCH_ND":
        x = g.operand([2, *(3 * np.array(block) - edges.sum(axis=1)).tolist(), 3])
    else:
        x = g.operand([2 * math.prod(block), *[3] * len(block), 2])
    return g.apply(name, [x, g.integers(block), g.integers(edges)], g.like(x))


def ties(g: Graph, name: str) -> int:
    """Puts many results on or next to a tie, where the precision of the scales' ratio decides."""
    zero = g.pick(0, 3) + int(np.iinfo(g.dtype).min) + 128
    left, right = (float(np.float32(g.pick(*TIE_SCALES))) for _ in range(2))
    x = g.constant(np.arange(256).astype(g.dtype).reshape(1, 16, 16, 1), (left, zero))
    weight_zero = zero * (g.dtype == "uint8")
    one = g.constant(
        np.full([1, 1] if name == "FULLY_CONNECTED" else [1] * 4, weight_zero + 1, g.dtype),
        (right, weight_zero),
    )
    bias = g.constant(np.zeros(1, "int32"), (left * right, 0))
    inputs, options = {
        "CONV_2D": ([x, one, bias], schema.Conv2DOptionsT(0, 1, 1)),
        "DEPTHWISE_CONV_2D": ([x, one, bias], schema.DepthwiseConv2DOptionsT(0, 1, 1, 1)),
        "FULLY_CONNECTED": ([x, one, bias], schema.FullyConnectedOptionsT()),
        "MUL": ([x, one], schema.MulOptionsT()),
        "PRELU": ([x, one], None),
        "LEAKY_RELU": ([x], schema.LeakyReluOptionsT(right)),
        "MEAN": ([x, g.integers([3])], schema.ReducerOptionsT()),
        "SUM": ([x, g.integers([3])], schema.ReducerOptionsT()),
    }.get(name, ([x], None))
    step = left * right if one in inputs or name == "LEAKY_RELU" else left
    return g.apply(name, inputs, (step * g.pick(6, 10, 1.2, 2), zero), options)


def swish(g: Graph) -> int:
    """Functions of one tensor, which can all become one table."""
    x = g.operand([200])
    gate = g.apply("LOGISTIC", [x], probabilities(g))
    x = g.apply("MUL", g.pick([x, gate], [gate, x]), g.quantization(g.scale(x)), schema.MulOptionsT())
    offset = g.constant(g.values([1]), g.quantization())
    return g.apply("SUB", g.pick([x, offset], [offset, x]), g.quantization(), schema.SubOptionsT())


def named(case: Callable[..., int], names: str) -> dict[str, Case]:
    return {name.lower(): partial(case, name=name) for name in names.split()}


ALL = ("float32", "uint8", "int8")

FAMILIES: list[tuple[str, tuple[str, ...], int, dict[str, Case]]] = [
    ("conv", ALL, 12, {"conv_2d": partial(convolution, depthwise=False)}),
    ("depthwise", ALL, 10, {"depthwise_conv_2d": partial(convolution, depthwise=True)}),
    ("dense", ALL, 10, {"fully_connected": fully_connected}),
    ("add", ALL, 8, named(partial(binary, options=schema.AddOptionsT), "ADD")),
    ("sub", ALL, 6, named(partial(binary, options=schema.SubOptionsT), "SUB")),
    ("mul", ALL, 8, named(partial(binary, options=schema.MulOptionsT), "MUL")),
    ("choose", ALL, 2, named(binary, "MAXIMUM MINIMUM") | {"prelu": prelu}),
    ("pool", ALL, 5, named(pool, "AVERAGE_POOL_2D MAX_POOL_2D")),
    ("sum", ALL, 5, named(reduce, "MEAN SUM")),
    ("extreme", ALL, 2, named(reduce, "REDUCE_MAX REDUCE_MIN") | {"arg_max": arg_max}),
    ("softmax", ALL, 5, {"softmax": softmax, "log_softmax": log_softmax}),
    ("curve", ALL, 3, named(unary, "LOGISTIC TANH HARD_SWISH LEAKY_RELU GELU")),
    ("relu", ALL, 2, named(unary, "RELU RELU6 RELU_N1_TO_1 RELU_0_TO_1")),
    ("convert", ALL, 4, {"quantize": quantize, "cast": cast}),
    ("dequantize", ALL[1:], 4, {"dequantize": dequantize}),
    ("join", ALL, 3, {"concatenation": concatenation, "pack": pack} | named(pad, "PAD PADV2")),
    ("split", ALL, 2, named(split, "SPLIT SPLIT_V UNPACK") | {"slice": slice_, "gather": gather}),
    ("layout", ALL, 4, {"transpose": transpose, "reshape": reshape, "strided_slice": strided_slice}),
    (
        "math",
        ALL[:1],
        2,
        named(unary, "ABS NEG SQUARE SQRT RSQRT EXP LOG ELU L2_NORMALIZATION")
        | named(partial(binary, options=schema.DivOptionsT), "DIV")
        | named(reduce, "REDUCE_PROD"),
    ),
    ("attention", ALL[::2], 4, named(binary, "SQUARED_DIFFERENCE") | {"batch_matmul": batch_matmul}),
    (
        "ties",
        ALL[1:],
        4,
        named(ties, "CONV_2D DEPTHWISE_CONV_2D FULLY_CONNECTED MUL PRELU LEAKY_RELU RELU QUANTIZE MEAN SUM"),
    ),
    ("swish", ALL, 2, {"swish": swish}),
    ("root", ALL[2:], 3, {"rsqrt": inverse_root}),
    ("space", ALL, 3, named(blocks, "SPACE_TO_BATCH_ND BATCH_TO_SPACE_ND") | {"resize_bilinear": resize}),
]
"""A file's name, the element types that it is made for, its cases per operator, and the operators."""
