"""Prints the CPU time and peak memory of run, compare and merge at 10,000 and 100,000 image files,
and at 100,000 rows for a model of 1,000 classes. That part needs NumPy and onnx.

Usage: python3 scripts/measure_scale.py PATH_TO_BOARDCHECK
"""

import itertools
import shutil
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
from gnu_time import cost
from onnx import TensorProto, helper, numpy_helper

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"


def measure(folder: Path, command: list[str | Path]) -> str:
    seconds, mib = cost(*command, folder=folder, XDG_CACHE_HOME=str(folder))
    return f"{seconds:.2f} s, {mib:.0f} MiB"


def measure_all(program: Path, folder: Path, title: str, inputs: list[str | Path]) -> None:
    run: list[str | Path] = [program, "run", *inputs, "--jobs", "2"]
    print(title, "run", measure(folder, [*run, "--json", "all.json", "--save-outputs", "all.npy"]))
    for shard in "12":
        measure(folder, [*run, "--shard", f"{shard}/2", "--json", f"{shard}.json"])
    print(title, "merge", measure(folder, [program, "merge", "1.json", "2.json", "--json", "both.json"]))
    print(title, "compare", measure(folder, [program, "compare", "all.json", "both.json"]))
    if (changed := folder / "opposite.onnx").exists():
        measure(folder, [program, "run", changed, *run[3:], "--json", "changed.json"])
        both: list[str | Path] = [program, "compare", "all.json", "changed.json", "--html", "page.html"]
        print(title, "compare, every case flipped", measure(folder, both))
    print(title, "record", f"{(folder / 'all.json').stat().st_size / 2**20:.1f} MiB")


def many_images(folder: Path, count: int) -> list[str | Path]:
    shutil.copytree(TESTDATA / "digits", folder / "originals")
    images = sorted(folder.glob("originals/*/*.png"))
    for index, image in zip(range(count), itertools.cycle(images)):
        link = folder / "data" / image.parent.name / f"{index:06}.png"
        link.parent.mkdir(parents=True, exist_ok=True)
        link.hardlink_to(image)
    return [TESTDATA / "digits-int8.tflite", "-d", "data"]


def many_classes(folder: Path, count: int) -> list[str | Path]:
    """The labels are random, so that nearly every case is a failure, which costs most."""
    random = np.random.default_rng(0)
    weights = random.normal(size=(8, 1000)).astype(np.float32)
    ends: list[tuple[str, list[int | str]]] = [("x", ["n", 8]), ("y", ["n", 1000])]
    x, y = (helper.make_tensor_value_info(name, TensorProto.FLOAT, shape) for name, shape in ends)
    for name, values in [("wide", weights), ("opposite", -weights)]:
        product = helper.make_node("MatMul", ["x", "weights"], ["y"])
        graph = helper.make_graph([product], name, [x], [y], [numpy_helper.from_array(values, "weights")])
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)])
        onnx.save(model, folder / f"{name}.onnx")
    np.save(folder / "x.npy", random.normal(size=(count, 8)).astype(np.float32))
    np.save(folder / "y.npy", random.integers(0, 1000, count))
    return ["wide.onnx", "-d", "x.npy", "-l", "y.npy"]


def main() -> None:
    program = Path(sys.argv[1]).resolve()
    for write, count, what in [
        (many_images, 10_000, "images"),
        (many_images, 100_000, "images"),
        (many_classes, 100_000, "rows of 1,000 classes"),
    ]:
        with tempfile.TemporaryDirectory() as name:
            measure_all(program, Path(name), f"{count} {what}:", write(Path(name), count))


if __name__ == "__main__":
    main()
