#!/usr/bin/env python3
"""Write tests/fixtures/diagnose/: coloured digits, and a model that was trained on them in BGR.

Usage: scripts/diagnose_fixtures.py    (needs onnx, pillow and scikit-learn)
The digits are those that testdata/README.md credits.
"""

import itertools
import shutil
from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper
from PIL import Image
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures/diagnose"
COLOURS = [(255, 90, 0), (0, 90, 255), (40, 255, 40)]
DIGITS = [0, 1]
HELD_OUT_PER_CLASS = 4


def to_onnx(classifier: LogisticRegression) -> onnx.ModelProto:
    """It takes floats, and quantizes them to a range of 0 to 1 itself."""
    constants = {
        "scale": np.array(1 / 255, np.float32),
        "zero_point": np.array(0, np.uint8),
        "weight": classifier.coef_.T.astype(np.float32),
        "bias": classifier.intercept_.astype(np.float32),
    }
    nodes = [
        helper.make_node("QuantizeLinear", ["image", "scale", "zero_point"], ["quantized"]),
        helper.make_node("DequantizeLinear", ["quantized", "scale", "zero_point"], ["restored"]),
        helper.make_node("Flatten", ["restored"], ["features"]),
        helper.make_node("Gemm", ["features", "weight", "bias"], ["scores"]),
    ]
    graph = helper.make_graph(
        nodes,
        "bgr",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 8, 8, 3])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [1, len(classifier.classes_)])],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def main() -> None:
    digits = load_digits()
    shutil.rmtree(FIXTURES, ignore_errors=True)
    features, labels = [], []
    for label, (colour, digit) in enumerate(itertools.product(COLOURS, DIGITS)):
        images = np.rint(digits.images[digits.target == digit][..., None] / 16 * colour).astype(np.uint8)
        folder = FIXTURES / "coloured" / str(label)
        folder.mkdir(parents=True)
        for number, image in enumerate(images[:HELD_OUT_PER_CLASS]):
            Image.fromarray(image).save(folder / f"{number}.png")
        for image in images[HELD_OUT_PER_CLASS:]:
            features.append(image[..., ::-1].ravel() / 255)
            labels.append(label)
    onnx.save(to_onnx(LogisticRegression(max_iter=1000).fit(features, labels)), FIXTURES / "bgr.onnx")


if __name__ == "__main__":
    main()
