#!/usr/bin/env python3
"""Runs MLPerf Tiny's ResNet-8, float and int8, on an Arm NN device and compares it with LiteRT.

    scripts/check_armnn.py ZOO CpuRef target/release/boardcheck
    scripts/check_armnn.py ZOO CpuAcc 'qemu-aarch64 -cpu cortex-a53 BINARY'

ZOO holds the models in models/, the CIFAR-10 test set in data/cifar10/, and the scores of LiteRT's
reference kernels in expected/. Needs only the standard library.
"""

import argparse
import array
import json
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

CLASSES = 10
FLOAT_TOLERANCE = 1e-3
# Arm NN rounds integers in its own way, so int8 scores are only near the reference kernels'.
INT8_MEAN_STEPS = 3.0
INT8_AGREEMENT = 0.9
MODELS = {"float": ("pretrainedResnet.tflite", "f"), "int8": ("pretrainedResnet_quant.tflite", "b")}


def rows(path: Path, typecode: str) -> list[list[float]]:
    """The scores in a version 1 .npy file."""
    raw = path.read_bytes()
    values = array.array(typecode, raw[10 + int.from_bytes(raw[8:10], "little") :])
    return [list(values[start : start + CLASSES]) for start in range(0, len(values), CLASSES)]


def check(kind: str, options: argparse.Namespace) -> bool:
    model, typecode = MODELS[kind]
    zoo = options.zoo
    with tempfile.TemporaryDirectory() as scratch:
        scores, record = Path(scratch, "scores.npy"), Path(scratch, "record.json")
        words = [*shlex.split(options.command), "run", zoo / "models" / model, "-d", zoo / "data/cifar10"]
        words += ["--normalize", "none", "-c", options.device, "-i", str(options.limit)]
        words += ["--save-outputs", scores, "--json", record]
        subprocess.run(words, check=True, stdout=subprocess.DEVNULL)
        actual, used = rows(scores, typecode), json.loads(record.read_text())["backend"]["compute"]

    expected = rows(zoo / f"expected/tflite-cifar-resnet8-{kind}.npy", typecode)[: options.limit]
    pairs = list(zip(actual, expected, strict=True))
    errors = [abs(a - b) for got, want in pairs for a, b in zip(got, want, strict=True)]
    mean = sum(errors) / len(errors)
    agreement = sum(got.index(max(got)) == want.index(max(want)) for got, want in pairs) / len(pairs)
    if kind == "float":
        close = all(error <= FLOAT_TOLERANCE for error in errors)
    else:
        close = mean <= INT8_MEAN_STEPS and agreement >= INT8_AGREEMENT
    holds = close and used == [options.device]
    print(
        f"{'ok  ' if holds else 'FAIL'} ResNet-8 {kind} on {','.join(used)}, {len(pairs)} cases: "
        f"largest difference {max(errors):.3g}, mean {mean:.3g}, top-1 agreement {agreement:.1%}"
    )
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("device", help="CpuRef, CpuAcc or GpuAcc")
    parser.add_argument("command", help="the binary, or a quoted command that runs it")
    parser.add_argument("--limit", type=int, default=20, help="cases for each model")
    options = parser.parse_args()
    results = [check(kind, options) for kind in MODELS]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
