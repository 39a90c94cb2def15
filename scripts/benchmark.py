#!/usr/bin/env python3
"""Times boardcheck beside other runtimes, for docs/performance.md.

    scripts/benchmark.py BINARY MODELS... --modern MODELS... --images PHOTOS --cifar CIFAR10

Needs scripts/requirements.txt and GNU time. Of several rounds the best counts, since noise only ever
adds time.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import benchmark_peer as peer
import numpy as np
from ai_edge_litert.interpreter import Interpreter
from gnu_time import cost

# What each kind of model is timed against. XNNPACK does not run the last three as LiteRT defines them.
PEERS = {
    "int8": "litert",
    "uint8": "litert",
    "float": "litert",
    "quantized ONNX": "onnxruntime",
    "float ONNX": "onnxruntime",
    "dynamic range": "litert:builtin",
    "16x8": "litert:builtin",
    "LSTM": "litert:builtin",
}

Measurement = dict[str, Any]
Ratios = dict[str, list[float]]


@dataclass
class Model:
    path: Path
    kind: str
    # The side of its input, if that is an 8-bit colour image.
    side: int | None = None
    is_modern: bool = False

    def group(self) -> str:
        """The row of the summary that its ratio goes to."""
        if self.is_modern:
            return f"modern {'float' if 'float' in self.kind else 'quantized'}, against its own runtime"
        return f"{self.kind}, against `{PEERS[self.kind]}`"


def output(*words: object, check: bool = True) -> subprocess.CompletedProcess[str]:
    done = subprocess.run([str(word) for word in words], capture_output=True, text=True)
    if check and done.returncode:
        sys.exit(f"{' '.join(map(str, words))} failed:\n{done.stderr}")
    return done


@dataclass
class Boardcheck:
    binary: Path
    rounds: int

    def bench(self, model: Model, *flags: object, once: bool = False) -> list[Measurement | None]:
        """Each configuration's best round. The configurations take turns."""
        words = [self.binary, "bench", model.path, "--python", sys.executable, "--repeat", 1, *flags]
        rounds = []
        for _ in range(1 if once else self.rounds):
            done = output(*words, "--json", "/dev/stdout", check=False)
            if not done.stdout:
                sys.exit(done.stderr)
            rounds.append([row["measurement"] for row in json.loads(done.stdout)["rows"]])
        return [min(filter(None, each), key=median, default=None) for each in zip(*rounds, strict=True)]

    def run(self, model: Model, data: Path, *flags: object) -> tuple[float, float]:
        """A whole run's seconds, and its peak memory in MB."""
        crop = [] if model.side == peer.CIFAR_SIDE else ["--crop", peer.CROP]
        start = time.perf_counter()
        peak = cost(self.binary, "run", model.path, "-d", data, *crop, *flags).peak_mib
        return time.perf_counter() - start, peak


def median(measurement: Measurement) -> float:
    return measurement["latency_ms"]["median"]


def classify(binary: Path, path: Path) -> Model:
    if path.suffix == ".onnx":
        is_float = '"integer_multiply_accumulates":0' in output(binary, "inspect", path, "--json").stdout
        return Model(path, "float ONNX" if is_float else "quantized ONNX")
    runtime = Interpreter(str(path))
    tensors = {tensor["index"]: tensor for tensor in runtime.get_tensor_details()}
    operators = runtime._get_ops_details()
    if any("LSTM" in operator["op_name"] for operator in operators):
        return Model(path, "LSTM")
    weighted = [each for each in operators if each["op_name"] in ("CONV_2D", "FULLY_CONNECTED")]
    types = {np.dtype(tensors[index]["dtype"]).name for each in weighted for index in each["inputs"][:2]}
    if "float32" in types:
        return Model(path, "dynamic range" if len(types) > 1 else "float")
    if "int16" in types:
        return Model(path, "16x8")
    source = runtime.get_input_details()[0]
    is_image = source["dtype"] != np.float32 and len(source["shape"]) == 4 and source["shape"][3] == 3
    return Model(path, "uint8" if "uint8" in types else "int8", source["shape"][1] if is_image else None)


def heading(*names: str) -> None:
    print()
    row(*names)
    print("|---" * len(names) + "|")


def row(*cells: str | float | None) -> None:
    def text(cell: str | float | None) -> str:
        if cell is None or isinstance(cell, str):
            return cell or ""
        return f"{cell:.0f}" if cell >= 100 else f"{cell:#.3g}"

    print("|", " | ".join(map(text, cells)), "|", flush=True)


def inference(boardcheck: Boardcheck, models: list[Model], ratios: Ratios) -> None:
    heading("Model (ms)", "Kind", "boardcheck", "Peer", "Ratio", "Load")
    for model in models:
        ours, theirs = boardcheck.bench(model, "--compute", f"tract,{PEERS[model.kind]}")
        if not ours or not theirs:
            row(
                model.path.stem,
                model.kind,
                median(ours) if ours else "fails",
                median(theirs) if theirs else "fails",
            )
            continue
        ratio = median(ours) / median(theirs)
        row(model.path.stem, model.kind, median(ours), median(theirs), ratio, ours["load_ms"])
        ratios[model.group()].append(ratio)


def reference_runtimes(boardcheck: Boardcheck, models: list[Model], computes: str) -> None:
    heading("Model (ms)", *(f"`{compute}`" for compute in computes.split(",")))
    for model in models:
        measured = boardcheck.bench(model, "--compute", computes, "--warm-up", 0, once=True)
        row(model.path.stem, *(median(one) if one else "fails" for one in measured))


def script_seconds(model: Model, data: Path) -> tuple[float, float]:
    """The Pillow and LiteRT script, without starting Python and with it."""
    start = time.perf_counter()
    inner = float(output(sys.executable, peer.__file__, model.path, data).stdout)
    return inner, time.perf_counter() - start


def whole_runs(boardcheck: Boardcheck, jobs: list[tuple[Model, Path]], ratios: Ratios) -> None:
    heading(
        "Whole run (s)",
        "One job",
        "Script",
        "Ratio",
        "Two jobs",
        "Speed-up",
        "On `litert`",
        "Script's process",
        "Ratio",
    )
    on_litert = ["--jobs", 1, "--compute", "litert", "--python", sys.executable]
    for model, data in jobs:
        variants: list[list[object]] = [["--jobs", 1], ["--jobs", 2], on_litert]
        times = [
            [*(boardcheck.run(model, data, *flags)[0] for flags in variants), *script_seconds(model, data)]
            for _ in range(boardcheck.rounds)
        ]
        one, two, litert, script, process = map(min, zip(*times, strict=True))
        row(model.path.stem, one, script, one / script, two, one / two, litert, process, litert / process)
        ratios[f"whole run, {model.kind}, against the script"].append(one / script)
        ratios["whole run on `litert`, against the script's process"].append(litert / process)
        ratios["throughput of two jobs, against one"].append(one / two)


def threads(boardcheck: Boardcheck, models: list[Model]) -> None:
    heading("Model (ms)", "One thread", "Two threads", "Speed-up")
    for model in models:
        one, two = boardcheck.bench(model, "--threads", "1,2")
        if one and two:
            row(model.path.stem, median(one), median(two), median(one) / median(two))


def one_large_model(boardcheck: Boardcheck, model: Model, images: Path) -> None:
    heading(model.path.stem, "Result")
    with tempfile.TemporaryDirectory() as tenfold:
        for copy in range(10):
            for image in images.iterdir():
                Path(tenfold, f"{copy}-{image.name}").symlink_to(image.resolve())
        for name, data in [("the images", images), ("ten times as many", Path(tenfold))]:
            row(f"Peak memory of one job (MB), {name}", boardcheck.run(model, data, "--jobs", 1)[1])
    start = time.perf_counter()
    words = ["verify", model.path, "--compute", "litert", "--python", sys.executable]
    done = output(boardcheck.binary, *words, check=False)
    seconds = time.perf_counter() - start
    row("`verify` on `litert` (s)", f"exit status {done.returncode}" if done.returncode else seconds)


def find_models(binary: Path, given: list[Path]) -> list[Model]:
    paths = [path for each in given for path in (each.iterdir() if each.is_dir() else [each])]
    models = [classify(binary, path) for path in paths if path.suffix in (".tflite", ".onnx")]
    return sorted(models, key=lambda model: (list(PEERS).index(model.kind), model.path.name))


def summary(ratios: Ratios) -> None:
    heading("Ratio", "Geometric mean", "Least", "Greatest")
    for name, values in ratios.items():
        row(name, statistics.geometric_mean(values), min(values), max(values))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("models", type=Path, nargs="+", help=".tflite and .onnx files, or folders of them")
    parser.add_argument(
        "--modern", type=Path, nargs="+", default=[], help="more of them, whose ratios are summed up apart"
    )
    parser.add_argument("--inference-only", action="store_true", help="time one inference and nothing else")
    parser.add_argument("--images", type=Path, help="a flat folder of photographs, for whole runs")
    parser.add_argument("--cifar", type=Path, help="CIFAR-10's folder, for whole runs of 32x32 models")
    parser.add_argument(
        "--others", default="litert:reference", help="more values of --compute, for the int8 models"
    )
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    boardcheck = Boardcheck(options.binary.resolve(), options.rounds)
    models = find_models(boardcheck.binary, options.models)
    modern = [replace(model, is_modern=True) for model in find_models(boardcheck.binary, options.modern)]
    jobs = [(model, options.cifar if model.side == peer.CIFAR_SIDE else options.images) for model in models]
    jobs = [(model, data) for model, data in jobs if model.side and data]

    def size(model: Model) -> int:
        return model.path.stat().st_size

    ratios: Ratios = defaultdict(list)
    print(output(boardcheck.binary, "info", "--python", sys.executable).stdout, end="")
    inference(boardcheck, models + modern, ratios)
    if options.inference_only:
        summary(ratios)
        return
    reference_runtimes(boardcheck, [model for model in models if model.kind == "int8"], options.others)
    whole_runs(boardcheck, jobs, ratios)
    kinds = [
        [model for model in models if model.kind == kind] for kind in ("int8", "float", "quantized ONNX")
    ]
    threads(boardcheck, [max(kind, key=size) for kind in kinds if kind])
    if photographic := [model for model, data in jobs if data == options.images]:
        one_large_model(boardcheck, max(photographic, key=size), options.images)
    summary(ratios)


if __name__ == "__main__":
    main()
