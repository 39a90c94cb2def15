"""Run generated TFLite models of single operators through boardcheck and LiteRT's reference kernels.

Usage: python3 -m scripts.check_tflite BOARDCHECK [--seed N] [--cases N]

Every operator is tried in every element type that LiteRT runs it in. Each model must give LiteRT's
result or be refused by name, and one whose type has a fixture must not be refused.
"""

import argparse
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import zlib
from collections import Counter
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from scripts.fixtures.tflite.families import FAMILIES, Case
from scripts.fixtures.tflite.graph import INPUT_SIZE, Graph, reference_tensors, serialize

TYPES = ("float32", "uint8", "int8", "int16", "int32")
# These families are about one way to store weights or to round, which has no form in other types.
FIXED_TYPES = (
    "hybrid",
    "lstm_hybrid",
    "packed",
    "zero_point",
    "sparse",
    "ties",
    "quotient",
    "beta",
    "control",
    "spectrum",
)
NAMES_AN_OPERATOR = re.compile(r"unsupported operators: [A-Z]|cannot run (the|its) [A-Z]")


def write_case(folder: Path, case: Case, dtype: str, seed: list[int]) -> None:
    """Writes a model that gives the case's result as a row of floats, its input, and LiteRT's output."""
    # LiteRT reports the models that it refuses, which are expected here.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    g = Graph(dtype, seed, [1, INPUT_SIZE])
    g.input = g.apply("RESHAPE", [g.input, g.integers([INPUT_SIZE])], g.like(g.input))
    row = g.apply(
        "RESHAPE", [g.apply("CAST", [case(g)], dtype="float32"), g.integers([1, -1])], dtype="float32"
    )
    # A classifier has at least two scores.
    parts = [row, g.constant(np.zeros([1, 1], "float32"))]
    g.expose(g.apply("CONCATENATION", parts, None, schema.ConcatenationOptionsT(1), "float32"), "row")
    model = serialize(g.model)
    expected = reference_tensors(model, g.data)["row"]
    (folder / "model.tflite").write_bytes(model)
    np.save(folder / "input.npy", g.data)
    np.save(folder / "expected.npy", expected)


def judge(program: Path, case: Case, dtype: str, seed: list[int], is_exact: bool) -> tuple[str, str]:
    """The outcome of one model, and what there is to say about it."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        # LiteRT aborts on some models that it cannot run.
        writer = multiprocessing.get_context("fork").Process(
            target=write_case, args=(folder, case, dtype, seed)
        )
        writer.start()
        writer.join()
        if writer.exitcode != 0:
            return "not in LiteRT", ""
        command = [str(program), "run", "model.tflite", "-d", "input.npy", "--save-outputs", "ours.npy"]
        done = subprocess.run(command, cwd=folder, capture_output=True, text=True, check=False)
        if done.returncode != 0:
            is_named = done.returncode == 2 and NAMES_AN_OPERATOR.search(done.stderr)
            return "refused" if is_named else "failed", done.stderr.strip()
        ours, expected = np.load(folder / "ours.npy"), np.load(folder / "expected.npy")
    tolerance = 0 if is_exact else 1e-5 * max(1, np.abs(expected).max())
    if ours.shape == expected.shape and np.allclose(ours, expected, rtol=0, atol=tolerance):
        return "right", ""
    return "wrong", f"{ours.ravel()[:6]} for {expected.ravel()[:6]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("program", type=Path, metavar="BOARDCHECK")
    parser.add_argument("--seed", type=int, default=1, help="the fixtures have the seed 0")
    parser.add_argument("--cases", type=int, default=1, help="models of each operator and type")
    arguments = parser.parse_args()

    # For each form of an operator and each type: its case, and whether it has a fixture.
    plan: dict[tuple[str, str, str], tuple[Case, bool]] = {}
    for family, dtypes, _, cases in FAMILIES:
        for operator, case in cases.items():
            for dtype in dtypes if family in FIXED_TYPES else TYPES:
                if dtype in dtypes or (family, operator, dtype) not in plan:
                    plan[family, operator, dtype] = case, dtype in dtypes

    counts: Counter[str] = Counter()
    faults = 0
    for (family, operator, dtype), (case, is_supported) in plan.items():
        for number in range(arguments.cases):
            name = f"{family} {operator} {dtype} {number}"
            seed, is_exact = (
                [arguments.seed, zlib.crc32(name.encode())],
                dtype != "float32" or family == "hybrid",
            )
            outcome, detail = judge(arguments.program.resolve(), case, dtype, seed, is_exact)
            counts[outcome] += 1
            if outcome in ("wrong", "failed") or (is_supported and outcome != "right"):
                faults += 1
                print(f"FAIL {name}: {outcome}. {detail}", flush=True)
    print(", ".join(f"{counts[outcome]} {outcome}" for outcome in ("right", "refused", "wrong", "failed")))
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
