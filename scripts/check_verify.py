#!/usr/bin/env python3
"""Check `boardcheck verify` on the zoo: sound runtimes must pass, and planted faults be named.

Needs a C compiler, and a Python with ai-edge-litert, tflite-micro and onnxruntime.
The variables of .ci/variables name the other Pythons and the Vulkan drivers.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import interpreter as litert

ROOT = Path(__file__).resolve().parent.parent
# Without it, ONNX Runtime's 8-bit products saturate on x86-64 CPUs that lack VNNI.
ORT_PRECISION = "--compute-option=session.x64quantprecision=1"
QUICK_BYTES = 100_000
PLANTED_IN = [
    "pretrainedResnet_quant.tflite",
    "pretrainedResnet.tflite",
    "vww_96_int8.tflite",
    "mobilenet_v1_0.25_128_quant.tflite",
]
FAULTS = {
    "dropped bias": {"fault": "dropped-bias"},
    "one scale for all channels": {"fault": "one-scale"},
    "ignored zero point": {"fault": "ignored-zero-point"},
    "truncation": {"fault": "truncation"},
    "missing activation": {"fault": "missing-activation"},
    "shifted padding": {"fault": "shifted-padding"},
    "16-bit accumulator": {"fault": "16-bit-accumulator"},
    "saturating 16-bit accumulator": {"fault": "saturating-accumulator"},
    "no saturation of the result": {"fault": "no-saturation"},
    "lowest value one step too high": {"fault": "narrow-range"},
    "last channel's bias dropped": {"fault": "last-bias"},
    "last value not computed": {"fault": "last-value"},
    "float16 results": {"fault": "half-precision"},
    "bias dropped when fused": {"fault": "dropped-bias", "when": "fused"},
    "activation missing when fused": {"fault": "missing-activation", "when": "fused"},
    "truncation when fused": {"fault": "truncation", "when": "fused"},
    "reused buffer": {"fault": "reused-buffer"},
}
MIN_NAMED = 0.95


@dataclass
class Checker:
    program: Path
    models: Path
    folder: Path
    failures: int = 0

    def require(self, holds: bool, claim: str) -> None:
        print("ok  " if holds else "FAIL", claim, flush=True)
        self.failures += not holds

    def verify(self, model: Path, *flags: str) -> dict[str, Any]:
        record = self.folder / "verification.json"
        command = [str(self.program), "verify", str(model), "--json", str(record), *flags]
        done = subprocess.run(command, capture_output=True, text=True)
        if done.returncode == 2:
            _, _, unjudged = done.stdout.partition("Not judged")
            return {"verdict": "error: " + done.stderr.strip().splitlines()[-1] + unjudged, "faults": []}
        result: dict[str, Any] = json.loads(record.read_text())
        assert done.returncode == (result["verdict"] in ("fault", "not_repeatable"))
        return result

    def check_sound_runtimes(self, model: Path, delegate: Path) -> None:
        if model.suffix == ".onnx":
            return self.check_sound(model, "ONNX Runtime", ["-c", "onnxruntime", ORT_PRECISION])
        tensors = litert.Interpreter(str(model)).get_tensor_details()
        types = Counter(tensor["dtype"] for tensor in tensors)
        is_integer = np.float32 not in types
        self.check_sound(model, "reference kernels", ["-c", "litert:reference"], is_integer)
        self.check_sound(model, "XNNPACK", ["-c", "litert"])
        self.check_sound(model, "builtin kernels", ["-c", "litert:builtin"])
        self.check_sound(model, "the test delegate", ["-c", f"litert:{delegate}"])
        for kernels in ["litert", "litert:builtin", "litert:reference"]:
            old = ["-c", kernels, "--python", os.environ["BOARDCHECK_OLD_PYTHON"]]
            self.check_sound(model, f"2.14 as {kernels}", old)
        # TFLite Micro has no uint8 convolution.
        if types[np.uint8] < types[np.int8] + types[np.float32]:
            self.check_sound(model, "TFLite Micro", ["-c", "tflite-micro"])

    def check_sound(self, model: Path, runtime: str, flags: list[str], is_exact: bool = False) -> None:
        start = time.monotonic()
        result = self.verify(model, *flags)
        claim = f"{model.name} on {runtime}: {result['verdict']} in {time.monotonic() - start:.1f} s"
        claim += "".join(f"\n     {fault['piece']}: {fault['message']}" for fault in result["faults"])
        is_right = result["verdict"] in (["exact"] if is_exact else ["exact", "rounding"])
        self.require(is_right and result["pieces"]["not_judged"] == 0, claim)

    def check_accelerators(self, more_models: Path) -> None:
        """The GPU's stride bug is named, and hardware that is only imprecise passes."""
        gpu = ["-c", "litert:gpu", "--env"]
        float32, float16 = (f"VK_ICD_FILENAMES={os.environ[f'BOARDCHECK_FLOAT{n}_GPU']}" for n in (32, 16))
        result = self.verify(self.models / "pretrainedResnet_quant.tflite", *gpu, float32)
        blamed = sorted(fault["operator"] for fault in result["faults"])
        self.require(blamed == [6, 10], f"ResNet-8 on the GPU: {result['verdict']} in {blamed}")
        qnn = ["-c", "onnxruntime:QNN", "--python", os.environ["BOARDCHECK_QNN_PYTHON"]]
        for_qnn = sorted(more_models.glob("accelerators/*.onnx"))
        self.require(len(for_qnn) > 0, f"{len(for_qnn)} models for Qualcomm's simulator")
        keyword_spotter = (more_models / "kws_ref_model.tflite", [*gpu, float16])
        for model, flags in [keyword_spotter, *((model, qnn) for model in for_qnn)]:
            verdict = self.verify(model, *flags)["verdict"]
            self.require(verdict in ("rounding", "imprecise"), f"{model.name} on {flags[1]}: {verdict}")

    def check_planted(self, names: list[str], delegate: Path, per_fault: int) -> None:
        """Plants each fault in `per_fault` operators of each model, where it changes an output."""
        planted: Counter[str] = Counter()
        named: Counter[str] = Counter()
        wrongly_blamed = 0
        for model in (self.models / name for name in names):
            healthy = outputs(model, delegate, {})
            for title, fault in FAULTS.items():
                sites = operators(model)
                random.Random(title).shuffle(sites)
                changing = (
                    (index, options)
                    for index, tensor in sites
                    if not np.array_equal(
                        outputs(model, delegate, options := {**fault, "tensor": tensor}), healthy
                    )
                )
                for _, (index, options) in zip(range(per_fault), changing, strict=False):
                    flags = [f"--compute-option={key}={value}" for key, value in options.items()]
                    # Float16 is imprecise and no fault, unless the user says so.
                    flags += ["--require-rounding"] * (options["fault"] == "half-precision")
                    result = self.verify(model, "-c", f"litert:{delegate}", *flags)
                    blamed = [found["operator"] for found in result["faults"] if "file_output" not in found]
                    planted[title] += 1
                    named[title] += index in blamed
                    wrongly_blamed += len(set(blamed) - {index})
                    if blamed != [index]:
                        print(
                            f"     {model.name}, {title} in {index}: {result['verdict']} {blamed}", flush=True
                        )
            print(f"     up to {model.name}: {named.total()} of {planted.total()}", flush=True)
        for title in planted:
            print(f"     {title}: {named[title]} of {planted[title]}")
        share = named.total() / planted.total()
        self.require(
            share >= MIN_NAMED, f"{named.total()} of {planted.total()} planted faults are named: {share:.1%}"
        )
        self.require(wrongly_blamed == 0, f"{wrongly_blamed} healthy operators are blamed")


def operators(model: Path) -> list[tuple[int, str]]:
    """Each operator's index, and the name of its result."""
    interpreter = litert.Interpreter(str(model))
    names = {tensor["index"]: tensor["name"] for tensor in interpreter.get_tensor_details()}
    nodes = [node for node in interpreter._get_ops_details() if node["op_name"] != "DELEGATE"]
    return [(node["index"], names[node["outputs"][0]]) for node in nodes]


def outputs(model: Path, delegate: Path, options: dict[str, str]) -> Any:
    """The whole model's outputs for three noisy ramps, from LiteRT alone."""
    delegates = [litert.load_delegate(str(delegate), options)]
    interpreter = litert.Interpreter(str(model), experimental_delegates=delegates)
    interpreter.allocate_tensors()
    port, results = interpreter.get_input_details()[0], []
    for seed in range(3):
        noise = np.random.default_rng(seed).uniform(0, 1, port["shape"])
        pixels = 255 * (0.7 * np.sort(noise, axis=seed % 2 + 1) + 0.3 * noise)
        interpreter.set_tensor(
            port["index"], (pixels - 128 * (port["dtype"] == np.int8)).astype(port["dtype"])
        )
        interpreter.invoke()
        results.append(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]))
    return np.array(results)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("boardcheck", type=Path)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("--quick", action="store_true", help="only the small models, and few faults")
    parser.add_argument("--only", choices=["sound", "accelerators", "planted"])
    parser.add_argument("--per-fault", type=int, help="operators of a model that get each fault")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(arguments.boardcheck.resolve(), arguments.zoo / "models", Path(folder))
        delegate = Path(folder) / "delegate.so"
        source = ROOT / "tests/delegate/delegate.c"
        subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", delegate, source, "-lm"], check=True)
        for model in sorted(checker.models.iterdir(), key=lambda path: path.stat().st_size):
            if arguments.only in (None, "sound") and (
                not arguments.quick or model.stat().st_size < QUICK_BYTES
            ):
                checker.check_sound_runtimes(model, delegate)
        if arguments.only in (None, "accelerators"):
            checker.check_accelerators(arguments.zoo.resolve().parent / "models")
        if arguments.only in (None, "planted"):
            per_fault = arguments.per_fault or (2 if arguments.quick else 4)
            checker.check_planted(PLANTED_IN[:1] if arguments.quick else PLANTED_IN, delegate, per_fault)
    return int(checker.failures > 0)


if __name__ == "__main__":
    sys.exit(main())
