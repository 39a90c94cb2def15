#!/usr/bin/env python3
"""Write the models and the expected figures in tests/fixtures/compare/.

Usage: scripts/make_compare_fixtures.py    (needs ai-edge-litert, onnx, pillow and scipy)

version-1.json is not written here: it stays as the first release stored it.
"""

import json
from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from onnx import numpy_helper
from PIL import Image
from scipy import optimize, spatial, stats

ROOT = Path(__file__).resolve().parent.parent
TESTDATA = ROOT / "testdata"
FIXTURES = ROOT / "tests/fixtures/compare"
# Gained, lost and all cases.
COUNTS = [
    (0, 0, 1),
    (0, 0, 200),
    (1, 0, 1),
    (0, 7, 7),
    (0, 5, 200),
    (0, 6, 200),
    (3, 4, 50),
    (5, 5, 10),
    (12, 2, 40),
    (86, 150, 1600),
    (60, 72, 10_000),
    (900, 1800, 50_000),
    (250_000, 251_000, 2_000_000),
]


def mcnemar(gained: int, lost: int) -> float:
    return float(stats.binomtest(gained, gained + lost).pvalue) if gained + lost else 1.0


def score_interval(gained: int, lost: int, cases: int) -> list[float]:
    """Tango's interval from its definition, with the likelihood maximized numerically."""

    def excess(change: float) -> float:
        def slope(share: float) -> float:
            same = cases - gained - lost
            return gained / (share + change) + lost / share - 2 * same / (1 - 2 * share - change)

        low, high = max(0.0, -change) + 1e-14, (1 - change) / 2 - 1e-14
        if slope(low) <= 0 or slope(high) >= 0:
            share = low if slope(low) <= 0 else high
        else:
            share = optimize.brentq(slope, low, high, xtol=1e-15)
        variance = cases * (2 * share + change * (1 - change))
        return float((gained - lost - cases * change) ** 2 - stats.norm.ppf(0.975) ** 2 * variance)

    estimate = (gained - lost) / cases
    return [
        end if estimate == end else optimize.brentq(excess, estimate + end * 1e-9, end * (1 - 1e-9))
        for end in (-1.0, 1.0)
    ]


def spoiled(layer: int, output_factor: float = 1, weight_factor: float = 1) -> bytes:
    """The int8 digit classifier with one layer's output scale or weight scales multiplied."""
    model = schema.ModelT.InitFromPackedBuf((TESTDATA / "digits-int8.tflite").read_bytes(), 0)
    tensors, operators = model.subgraphs[0].tensors, model.subgraphs[0].operators

    def rescale(index: int, factor: float) -> None:
        tensors[index].quantization.scale = tensors[index].quantization.scale * np.float32(factor)

    rescale(operators[layer].outputs[0], output_factor)
    for constant in operators[layer].inputs[1:]:
        rescale(constant, weight_factor)
    if output_factor != 1:
        # The next layer's bias is stored in units of its input's scale, and keeps its real values.
        bias = operators[layer + 1].inputs[2]
        rescale(bias, output_factor)
        buffer = model.buffers[tensors[bias].buffer]
        buffer.data = np.round(buffer.data.view(np.int32) / output_factor).astype(np.int32).view(np.uint8)
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    return bytes(builder.Output())


def with_background() -> onnx.ModelProto:
    """The ONNX digit classifier with a first class that never wins, and a fixed batch of three."""
    model = onnx.load(TESTDATA / "digits.onnx")
    for constant in model.graph.initializer:
        if constant.name.startswith("dense."):
            values = numpy_helper.to_array(constant)
            wider = np.insert(values, 0, -1000 if values.ndim == 1 else 0, axis=-1)
            constant.CopyFrom(numpy_helper.from_array(wider, constant.name))
    for port in (model.graph.input[0], model.graph.output[0]):
        port.type.tensor_type.shape.dim[0].dim_value = 3
    model.graph.output[0].type.tensor_type.shape.dim[1].dim_value = 11
    return model


def trace(path: Path, inputs: np.ndarray) -> list[tuple[np.ndarray, float, int]]:
    """The stored values of each layer but the reshape, with their scale and zero point."""
    model = Interpreter(
        str(path),
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    model.allocate_tensors()
    layers = [op["outputs"][0] for op in model._get_ops_details() if op["op_name"] != "RESHAPE"]
    values: dict[int, list[np.ndarray]] = {layer: [] for layer in layers}
    for case in inputs:
        model.set_tensor(model.get_input_details()[0]["index"], case[None, ..., None])
        model.invoke()
        for layer in layers:
            values[layer].append(model.get_tensor(layer).ravel())
    details = model.get_tensor_details()
    codings: dict[int, tuple[float, int]] = {tensor["index"]: tensor["quantization"] for tensor in details}
    return [(np.array(values[layer], np.float64), *codings[layer]) for layer in layers]


def deviation(reference: np.ndarray, values: np.ndarray) -> dict[str, float]:
    errors = np.abs(values - reference)
    return {
        "max_error": errors.max(),
        "mean_error": errors.mean(),
        "cosine": 1 - spatial.distance.cosine(reference.ravel(), values.ravel()),
        "sqnr_db": 10 * np.log10((reference**2).sum() / (errors**2).sum()),
    }


def expected_comparison(quantized: Path) -> dict[str, object]:
    """What LiteRT and SciPy make of the float digit classifier against `quantized`."""
    files = sorted((TESTDATA / "digits").glob("*/*.png"))
    labels = np.array([int(file.parent.name) for file in files])
    pixels = np.array([np.asarray(Image.open(file)) for file in files], np.float32)
    floats = trace(TESTDATA / "digits-float.tflite", pixels / np.float32(255))
    integers = trace(quantized, (pixels - 128).astype(np.int8))
    layers = []
    for (reference, _, _), (stored, scale, zero) in zip(floats, integers, strict=True):
        figures = deviation(reference, (stored - zero) * scale)
        saturated = (np.isin(stored, (-128, 127)) & (stored != zero)).mean()
        steps = {"mean": figures["mean_error"] / scale, "max": figures["max_error"] / scale}
        use = {"saturated": saturated, "used": np.ptp(stored) / 255}
        layers.append({**figures, "steps": steps, "b": {"range": use}})
    a, b = floats[-1][0].argmax(axis=1), integers[-1][0].argmax(axis=1)
    gained, lost = int(((a != labels) & (b == labels)).sum()), int(((a == labels) & (b != labels)).sum())
    return {
        "agreeing": int((a == b).sum()),
        "accuracy": {
            "a_correct": int((a == labels).sum()),
            "b_correct": int((b == labels).sum()),
            "difference": (gained - lost) / len(labels),
            "interval": score_interval(gained, lost, len(labels)),
            "mcnemar_p": mcnemar(gained, lost),
        },
        "outputs": {key: layers[-1][key] for key in ("max_error", "mean_error", "cosine", "sqnr_db")},
        # The first pair is the input.
        "layers": {"pairs": [{}, *layers]},
    }


def main() -> None:
    (FIXTURES / "clipped.tflite").write_bytes(spoiled(0, output_factor=1 / 16))
    (FIXTURES / "coarse.tflite").write_bytes(spoiled(0, output_factor=40))
    (FIXTURES / "wrong-weights.tflite").write_bytes(spoiled(1, weight_factor=0.5))
    onnx.save(with_background(), FIXTURES / "background.onnx")
    expected = expected_comparison(FIXTURES / "clipped.tflite")
    (FIXTURES / "clipped-expected.json").write_text(json.dumps(expected, indent=1) + "\n")
    rows = [[*counts, mcnemar(*counts[:2]), *score_interval(*counts)] for counts in COUNTS]
    (FIXTURES / "paired.json").write_text("[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")


if __name__ == "__main__":
    main()
