"""The layers of neural networks, in floats."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from scripts.check_onnx.cases import MICROSOFT, Case, Values, grid

REDUCTIONS = "L1 L2 LogSum LogSumExp Max Mean Min Prod Sum SumSquare"
AUTOMATIC = ["VALID", "SAME_UPPER", "SAME_LOWER"]


def windows() -> Iterator[Case]:
    v = Values("windows")
    for sizes in [9], [7, 8], [5, 6, 7]:
        rank = len(sizes)
        x, kernel = v.normal(2, 4, *sizes), [3, 2, 2][:rank]
        strides, dilations = [None, [2, 3, 1][:rank]], [None, [2, 1, 2][:rank]]
        stated = {"pads": [None, [1] * 2 * rank, [2, 0, 1][:rank] + [0, 1, 0][:rank]], "dilations": dilations}
        paddings: list[dict[str, Any]] = [stated, {"auto_pad": AUTOMATIC}]
        for padding in paddings:
            window: dict[str, Any] = {"strides": strides, **padding, "at_most": 24}
            for group in 1, 2, 4:
                yield from grid(
                    "Conv", x, v.normal(4, 4 // group, *kernel), v.normal(4), group=[group], **window
                )
            for group in 1, 2:
                weights, bias = v.normal(4, 3, *kernel), v.normal(3 * group)
                yield from grid("ConvTranspose", x, weights, bias, group=[group], **window)
            window |= {"kernel_shape": [kernel], "ceil_mode": [None, 1] if padding is stated else [None]}
            yield from grid("MaxPool", x, **window)
            yield from grid("MaxPool", x, outputs=2, storage_order=[None, 1], **window)
            yield from grid("MaxPool", v.any(np.int8, *x.shape), **window)
            yield from grid("AveragePool", x, count_include_pad=[None, 1], **window)
            yield from grid("LpPool", x, p=[None, 1, 3], **window)
        for operator in "GlobalAveragePool", "GlobalMaxPool":
            yield from grid(operator, x)
        yield from grid("GlobalLpPool", x, p=[None, 1, 3])
    x, weights = v.normal(1, 2, 4, 3), v.normal(2, 3, 3, 3)
    yield from grid(
        "ConvTranspose", x, weights, strides=[[2, 2]], output_padding=[[1, 0]], pads=[None, [1] * 4]
    )
    shapes = [[9, 7], [8, 6], [10, 8]]
    yield from grid(
        "ConvTranspose", x, weights, strides=[[2, 2]], output_shape=shapes, auto_pad=[None, "SAME_UPPER"]
    )
    for name, parameters in ("Relu", None), ("Tanh", None), ("LeakyRelu", [0.1]), ("Clip", [0.0, 1.0]):
        fused: dict[str, Any] = {"activation": [name], "activation_params": [parameters]}
        yield from grid(f"{MICROSOFT}.FusedConv", x, v.normal(3, 2, 2, 2), v.normal(3), **fused)
    fused = {"activation": ["HardSigmoid"], "activation_params": [[0.3, 0.4]]}
    yield from grid(
        f"{MICROSOFT}.FusedConv", x, v.normal(3, 2, 2, 2), v.normal(3), v.normal(1, 3, 3, 2), **fused
    )


def products() -> Iterator[Case]:
    v = Values("products")
    shapes = ([4], [4]), ([4], [2, 4, 3]), ([2, 3, 4], [4]), ([2, 3, 4], [4, 5]), ([2, 1, 3, 4], [5, 4, 2])
    for a, b in shapes:
        for dtype in np.float32, np.float64, np.int64:
            yield from grid("MatMul", v.normal(*a, scale=3, dtype=dtype), v.normal(*b, scale=3, dtype=dtype))
    square = v.normal(4, 4), v.normal(4, 4)
    flags: dict[str, Any] = {"transA": [None, 1], "transB": [None, 1], "alpha": [None, 0.5]}
    for bias in None, v.normal(), v.normal(4), v.normal(4, 1), v.normal(4, 4):
        yield from grid("Gemm", *square, bias, beta=[None, 0.0, 2.0], at_most=10, **flags)
    yield from grid(f"{MICROSOFT}.FusedMatMul", v.normal(2, 4, 4), square[1], **flags)
    fused: dict[str, Any] = {"activation": ["Relu", "LeakyRelu"], "activation_alpha": [0.2]}
    yield from grid(f"{MICROSOFT}.FusedGemm", *square, v.normal(4), transB=[None, 1], **fused)
    pairs = [
        "bij,bjk->bik",
        "bij,bkj",
        "...ij,...jk->...ik",
        "abc,abc->a",
        "abc,cde->abde",
        "b i j, b j k -> k b",
    ]
    yield from grid("Einsum", v.normal(3, 3, 3), v.normal(3, 3, 3), equation=pairs)
    yield from grid("Einsum", v.normal(3, 3), equation=["ij->ji", "ii->i", "ii", "ij->", "ji", "ij->j"])


def reductions() -> Iterator[Case]:
    v = Values("reductions")
    x = v.uniform(0.1, 2, 2, 3, 4)
    for operator in (f"Reduce{kind}" for kind in REDUCTIONS.split()):
        yield from grid(operator, x, versions=(11,), axes=[None, [1], [-1, 0]], keepdims=[None, 0])
        for axes in None, np.zeros(0, np.int64), [-2]:
            yield from grid(operator, x, axes, keepdims=[None, 0], noop_with_empty_axes=[None, 1])
        if "Log" not in operator:
            yield from grid(operator, v.integers(-9, 9, 5, 3, dtype=np.int32), [1])
            yield from grid(operator, v.normal(5, 3), [1])
    for operator in "Softmax", "LogSoftmax":
        for data in x, x * 200, x.astype(np.float64):
            yield from grid(operator, data, versions=(11, 13), axis=[None, 0, 1, -1])
        yield from grid(operator, np.where(x > 1.8, -np.inf, x).astype(np.float32))


def normalizations() -> Iterator[Case]:
    v = Values("normalizations")
    epsilon = [None, 0.1]
    for shape in [3, 4], [2, 4, 5], [2, 4, 3, 5]:
        x, (scale, bias, mean), variance = v.normal(*shape), v.normal(3, 4), v.uniform(0.5, 2, 4)
        yield from grid(
            "BatchNormalization", x, scale, bias, mean, variance, versions=(7, 9, 15), epsilon=epsilon
        )
        yield from grid("LpNormalization", x, axis=[None, 0, 1], p=[None, 1])
        for axis in -1, 1:
            gain, shift = v.normal(2, *shape[axis:])
            yield from grid("LayerNormalization", x + 5, gain, shift, axis=[axis], epsilon=epsilon)
            yield from grid("LayerNormalization", x, gain, outputs=3, axis=[axis])
            yield from grid("RMSNormalization", x, gain, versions=(23,), axis=[axis], epsilon=epsilon)
            yield from grid("SimplifiedLayerNormalization", x, gain, axis=[axis], epsilon=epsilon)
        if len(shape) > 2:
            yield from grid("InstanceNormalization", x, scale, bias, epsilon=epsilon)
            yield from grid("GroupNormalization", x, scale, bias, num_groups=[1, 2, 4], epsilon=epsilon)
    yield from grid("LpNormalization", np.zeros((2, 3), np.float32), p=[1, 2])
    yield from grid("LRN", x, size=[1, 3, 5], alpha=[None, 0.5], beta=[None, 0.4], bias=[None, 2.0])
    yield from grid("MeanVarianceNormalization", x, axes=[None, [2, 3], [1]])
    old: dict[str, Any] = {"across_channels": [0, 1], "normalize_variance": [0, 1]}
    yield from grid("MeanVarianceNormalization", x, versions=(8,), **old)
    x, (gain, shift, bias) = v.normal(2, 3, 4), v.normal(3, 4)
    for rest in (), (shift,), (shift, bias), (None, bias):
        yield from grid(
            f"{MICROSOFT}.SkipLayerNormalization", x, v.normal(2, 3, 4), gain, *rest, epsilon=epsilon
        )
    for rest in (), (bias,):
        yield from grid(
            f"{MICROSOFT}.SkipSimplifiedLayerNormalization", x, x * x, gain, *rest, epsilon=epsilon
        )


def recurrences() -> Iterator[Case]:
    v = Values("recurrences")
    x, lengths = v.normal(5, 2, 3), np.array([5, 3], np.int32)
    for operator, gates, functions in ("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3):
        for direction, count in ("forward", 1), ("reverse", 1), ("bidirectional", 2):
            weights = v.normal(count, gates * 4, 3), v.normal(count, gates * 4, 4, scale=0.5)
            bias, (state, cell) = v.normal(count, gates * 8), v.normal(2, count, 2, 4)
            choices: dict[str, Any] = {"hidden_size": [4], "direction": [direction], "outputs": 2}
            own: dict[str, Any] = {"GRU": {"linear_before_reset": [None, 1]}, "LSTM": {"outputs": 3}}
            choices |= own.get(operator, {})
            start = (state, cell, v.normal(count, 12)) if operator == "LSTM" else (state,)
            for rest in (), (bias, None, *start[:2]), (bias, lengths, *start):
                yield from grid(operator, x, *weights, *rest, versions=(7, 14), **choices)
            yield from grid(operator, x, *weights, bias, clip=[0.7], **choices)
            names = ["HardSigmoid", "Relu", "Softsign"][:functions] * count
            settings: dict[str, Any] = {
                "activation_alpha": [[0.3] * count],
                "activation_beta": [[0.4] * count],
            }
            yield from grid(operator, x, *weights, bias, activations=[names], **settings, **choices)
    yield from grid("LSTM", x, *weights, bias, input_forget=[1], **choices)


def attention() -> Iterator[Case]:
    v = Values("attention")
    inputs: tuple[Any, ...]
    choices: dict[str, Any] = {"scale": [None, 0.3], "is_causal": [None, 1], "softcap": [None, 2.0]}
    for mask in None, v.normal(3, 5), v.normal(2, 1, 3, 5) > -1:
        inputs = v.normal(2, 4, 3, 6), v.normal(2, 2, 5, 6), v.normal(2, 2, 5, 7), mask
        yield from grid("Attention", *inputs, versions=(23,), **choices)
        inputs = v.normal(2, 3, 8), v.normal(2, 5, 8), v.normal(2, 5, 6), mask
        yield from grid("Attention", *inputs, versions=(23,), q_num_heads=[2], kv_num_heads=[2], **choices)
    x, kept = v.normal(2, 3, 8), np.array([[1, 1, 0], [1, 1, 1]], np.int32)
    choices = {"num_heads": [2], "scale": [None, 0.3], "unidirectional": [None, 1]}
    for mask in None, kept, kept.sum(1, dtype=np.int32):
        for added in None, v.normal(1, 2, 3, 3):
            inputs = x, v.normal(8, 24, scale=0.4), v.normal(24), mask, None, added
            yield from grid(f"{MICROSOFT}.Attention", *inputs, **choices)
            inputs = x, v.normal(2, 3, 8), v.normal(2, 3, 8), v.normal(24), mask, added
            yield from grid(f"{MICROSOFT}.MultiHeadAttention", *inputs, **choices)
    words, segments = (v.integers(0, high, 2, 3, dtype=np.int32) for high in (9, 1))
    for segment, table in (None, None), (segments, v.normal(2, 8)):
        inputs = words, segment, v.normal(10, 8), v.normal(5, 8), table, v.normal(8), v.normal(8), kept
        yield from grid(f"{MICROSOFT}.EmbedLayerNormalization", *inputs, outputs=2, epsilon=[None, 0.1])
    inputs = v.normal(2, 2, 3, 8), v.normal(9, 4), v.normal(9, 4), v.integers(0, 8, 2, 3)
    yield from grid("RotaryEmbedding", *inputs, versions=(23,), interleaved=[None, 1])


def signals() -> Iterator[Case]:
    v = Values("signals")
    for operator in "HannWindow", "HammingWindow", "BlackmanWindow":
        yield from grid(operator, 9, periodic=[None, 0])
    yield from grid("MelWeightMatrix", 6, 64, 16000, 20.0, 7600.0)
    for parts in 1, 2:
        x = v.normal(2, 8, 6, parts)
        yield from grid("DFT", x, versions=(17,), axis=[None, 2], inverse=[None, 1])
        yield from grid("DFT", x, None, 1, versions=(20,), inverse=[None, 1])
        yield from grid("DFT", x, versions=(20,))
    for length in None, 5, 12:
        yield from grid("DFT", v.normal(2, 8, 1), length, versions=(17,), onesided=[None, 1])
    for window, length in (v.uniform(0, 1, 8), None), (None, 8), (v.uniform(0, 1, 8), 8):
        yield from grid("STFT", v.normal(2, 30, 1), 3, window, length, onesided=[None, 0])


def cases() -> Iterator[Case]:
    for group in windows, products, reductions, normalizations, recurrences, attention, signals:
        yield from group()
