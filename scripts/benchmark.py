#!/usr/bin/env python3
"""Times boardcheck and its peers in turn on a folder of models, and prints Markdown tables.

    scripts/benchmark.py target/release/boardcheck MODELS --images PHOTOS --cifar CIFAR10

Needs scripts/requirements.txt and GNU time.
"""

import argparse
import json
import statistics
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import benchmark_peers as peers


class Boardcheck:
    def __init__(self, binary: Path) -> None:
        self.binary = binary

    def output(self, *words: object) -> str:
        return subprocess.run([self.binary, *map(str, words)], capture_output=True, text=True).stdout

    def bench(self, model: Path, *flags: str) -> dict[str, Any] | None:
        """One round's measurement, if the backend can run the model."""
        record = self.output("bench", model, "--repeat", 1, "--json", "/dev/stdout", *flags)
        return json.loads(record)["rows"][0]["measurement"] if record else None

    def run(self, model: Path, data: Path, *flags: str) -> float:
        """Does a whole run, and gives its peak memory in MB."""
        words = ["time", "-f", "%M", str(self.binary), "run", str(model), "-d", str(data), *flags]
        done = subprocess.run(words, capture_output=True, text=True, check=True)
        return int(done.stderr.split()[-1]) / 1024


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


def inference(
    boardcheck: Boardcheck, with_armnn: Boardcheck, device: str, models: list[Path], rounds: int
) -> dict[str, list[float]]:
    """Each kind of model's ratios. The best round counts, since noise only ever adds time."""
    ratios = defaultdict(list)
    peer = "XNNPACK or ONNX Runtime"
    heading("Model (ms)", "boardcheck", peer, "Ratio", "LiteRT reference", f"Arm NN {device}", "Load")
    for model in models:
        is_tflite = model.suffix == ".tflite"
        call = peers.litert(model, reference=False) if is_tflite else peers.onnx_runtime(model)
        pairs = [(boardcheck.bench(model), peers.median_ms(call)) for _ in range(rounds)]
        measured = [ours for ours, _ in pairs if ours]
        if not measured:
            row(model.stem, "cannot run it")
            continue
        ours = min(one["latency_ms"]["median"] for one in measured)
        theirs = min(theirs for _, theirs in pairs)
        reference = peers.median_ms(peers.litert(model, reference=True)) if is_tflite else None
        armnn = with_armnn.bench(model, "--compute", device, "--warm-up", "0")
        load = min(one["load_ms"] for one in measured)
        row(
            model.stem,
            ours,
            theirs,
            ours / theirs,
            reference,
            armnn["latency_ms"]["median"] if armnn else None,
            load,
        )
        integer = "integer TFLite inference" if is_tflite else "quantized ONNX inference"
        ratios[integer if "int" in measured[0]["data_type"] else "float inference"].append(ours / theirs)
    return ratios


def whole_runs(boardcheck: Boardcheck, jobs: list[tuple[Path, Path]], rounds: int) -> dict[str, list[float]]:
    ratios = defaultdict(list)
    heading("Whole run (s)", "One job", "Pillow and XNNPACK", "Ratio", "Two jobs", "Speed-up")
    for model, data in jobs:
        crop = [] if (data / "test_batch.bin").exists() else ["--crop", str(peers.CROP)]
        ours = partial(boardcheck.run, model, data, *crop, "--jobs")
        calls = [partial(ours, "1"), partial(ours, "2"), partial(peers.whole_run, model, data)]
        times = [[peers.seconds(call) for call in calls] for _ in range(rounds)]
        one, two, theirs = map(min, zip(*times, strict=True))
        row(model.stem, one, theirs, one / theirs, two, one / two)
        ratios["whole run"].append(one / theirs)
        ratios["two cores against one"].append(one / two)
    return ratios


def memory(boardcheck: Boardcheck, models: list[Path], images: Path) -> None:
    heading("Peak memory (MB), one job", "The images", "Ten times as many")
    with tempfile.TemporaryDirectory() as tenfold:
        for copy in range(10):
            for image in images.iterdir():
                Path(tenfold, f"{copy}-{image.name}").symlink_to(image.resolve())
        for model in models:
            row(model.stem, *(boardcheck.run(model, data, "--jobs", "1") for data in (images, Path(tenfold))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("binary", type=Path)
    parser.add_argument("models", type=Path, help="a folder of .tflite and .onnx files")
    parser.add_argument("--images", type=Path, help="a flat folder of photographs, for whole runs")
    parser.add_argument("--cifar", type=Path, help="CIFAR-10's folder, for whole runs of 32x32 models")
    parser.add_argument("--armnn-binary", type=Path, help="a build with Arm NN, if the first has none")
    parser.add_argument("--device", default="CpuRef", help="Arm NN's backend")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    boardcheck = Boardcheck(options.binary.resolve())
    with_armnn = Boardcheck((options.armnn_binary or options.binary).resolve())
    models = sorted(path for path in options.models.iterdir() if path.suffix in (".tflite", ".onnx"))

    jobs = []
    for model in (model for model in models if model.suffix == ".tflite"):
        source = peers.interpreter(model).get_input_details()[0]
        data = options.cifar if source["shape"][1] == peers.CIFAR_SIDE else options.images
        if data and source["quantization"][0] and source["shape"][-1] == 3:
            jobs.append((model, data))

    print(boardcheck.output("info"), end="")
    ratios = inference(boardcheck, with_armnn, options.device, models, options.rounds)
    if jobs:
        ratios |= whole_runs(boardcheck, jobs, options.rounds)
    if options.images:
        photographic = [model for model, data in jobs if data == options.images]
        memory(boardcheck, sorted(photographic, key=lambda model: model.stat().st_size)[-2:], options.images)
    heading("Ratio", "Geometric mean", "Least", "Greatest")
    for name, values in ratios.items():
        row(name, statistics.geometric_mean(values), min(values), max(values))


if __name__ == "__main__":
    main()
