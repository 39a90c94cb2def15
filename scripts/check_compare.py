#!/usr/bin/env python3
"""Check `boardcheck compare` on the zoo's float models against their quantized forms.

Usage: scripts/check_compare.py BOARDCHECK ZOO    (needs numpy and scipy)
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from scipy import spatial, stats

CIFAR = "models/pretrainedResnet.tflite models/pretrainedResnet_quant.tflite -d data/cifar10 --normalize none"
MNIST = "models/mnist-12.onnx models/mnist-12-qdq.onnx -d data/mnist"
IMAGENET = "-d data/imagenet -l labels/imagenet_truth.txt --crop 0.875"
MOBILENET = "models/mobilenet_v1_0.25_224_quant.tflite"
FLOAT_MOBILENET = "models/mobilenet_v1_0.25_224_1_default_1.tflite"


def require(holds: bool, claim: str) -> None:
    print("ok  " if holds else "FAIL", claim)
    if not holds:
        sys.exit(1)


def compare(program: Path, zoo: Path, arguments: str, status: int = 0) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "comparison.json"
        command = [str(program), "compare", *arguments.split(), "--json", str(output)]
        done = subprocess.run(command, cwd=zoo, stdout=subprocess.DEVNULL, check=False)
        require(done.returncode == status, f"compare {arguments} exits {status}")
        return json.loads(output.read_text())


def check_statistics(found: dict[str, Any], zoo: Path) -> None:
    """Against SciPy, on the scores that LiteRT gave."""
    labels = np.fromfile(zoo / "data/cifar10/test_batch.bin", np.uint8).reshape(10_000, -1)[:, 0]
    a = np.load(zoo / "expected/tflite-cifar-resnet8-float.npy").astype(np.float64)
    b = (np.load(zoo / "expected/tflite-cifar-resnet8-int8.npy").astype(np.float64) + 128) / 256
    a_right, b_right = (scores.argmax(axis=1) == labels for scores in (a, b))
    gained, lost = int((b_right & ~a_right).sum()), int((a_right & ~b_right).sum())
    accuracy, outputs = found["accuracy"], found["outputs"]
    require((accuracy["a_correct"], accuracy["b_correct"]) == (8719, 8707), "87.19% and 87.07%")
    require(found["agreeing"] == (a.argmax(axis=1) == b.argmax(axis=1)).sum(), "the agreement")
    require(np.isclose(accuracy["mcnemar_p"], stats.binomtest(gained, gained + lost).pvalue), "McNemar's p")
    # On this many cases, a score interval and a t interval agree to a hundredth of a point.
    interval = stats.ttest_rel(b_right.astype(float), a_right.astype(float)).confidence_interval()
    require(np.allclose(accuracy["interval"], interval, rtol=0, atol=1e-4), "the paired interval")
    errors = np.abs(a - b)
    expected = {
        "max_error": errors.max(),
        "mean_error": errors.mean(),
        "cosine": 1 - spatial.distance.cosine(a.ravel(), b.ravel()),
        "sqnr_db": 10 * np.log10((a**2).sum() / (errors**2).sum()),
    }
    for name, value in expected.items():
        require(np.isclose(outputs[name], value, rtol=1e-4), f"the scores' {name}")


def check_layers(found: dict[str, Any], pairs: int, least_sqnr: float) -> None:
    layers = found["layers"]
    require(len(layers["pairs"]) == pairs and not layers["only_b"], f"{pairs} pairs cover all of B")
    lowest = min(pair["sqnr_db"] for pair in layers["pairs"] if pair["sqnr_db"] is not None)
    require(lowest > least_sqnr, f"the lowest SQNR, {lowest:.1f} dB, is over {least_sqnr}")


def main() -> None:
    if len(sys.argv) != 3:
        sys.exit(__doc__)
    program, zoo = (Path(path).resolve() for path in sys.argv[1:])
    check_statistics(compare(program, zoo, f"{CIFAR} --max-drop 0.01"), zoo)
    compare(program, zoo, f"{CIFAR} --max-drop 0.0005", status=1)

    for pair, count, least_sqnr in ((CIFAR, 16, 15), (MNIST, 6, 30)):
        found = compare(program, zoo, f"{pair} --layers -i 1000")
        check_layers(found, count, least_sqnr)
        require(found["layers"]["damage"] is None, "no layer is damaged")
    # These two were trained apart, so their tensors are only alike.
    mobilenets = f"{FLOAT_MOBILENET} {MOBILENET} {IMAGENET} --label-offset 1 --normalize-a signed"
    check_layers(compare(program, zoo, f"{mobilenets} --layers"), 31, 3)

    mixed = f"models/resnet18_qdq.onnx {MOBILENET} {IMAGENET} --normalize-a imagenet --label-offset-b 1"
    compare(program, zoo, f"{mixed} --min-agreement 0.4")


if __name__ == "__main__":
    main()
