"""Runs the model in this folder, and tells whether the fault of fault.json shows. It then exits 1.

    python3 reproduce.py [litert | litert:DELEGATE.so | tflite-micro | onnxruntime:PROVIDER ...]

It needs only NumPy and the runtime. Without an argument it uses the runtime that had the fault.
Values that may be secret are left out of fault.json: its "fill_in" lists those to put back.
"""

from __future__ import annotations

import importlib
import importlib.util
import json
import os
import sys
from pathlib import Path
from typing import Any

import numpy

HERE = Path(__file__).resolve().parent
FAULT = json.loads((HERE / "fault.json").read_text())
MODEL = str(HERE / FAULT["model"])
INPUTS = {name: numpy.load(HERE / file) for name, file in FAULT["inputs"].items()}


def litert(device: str, options: dict[str, str]) -> Any:
    packages = {"ai_edge_litert": "", "tflite_runtime": "", "tensorflow": ".lite.python"}
    package = next(name for name in packages if importlib.util.find_spec(name))
    api = importlib.import_module(f"{package}{packages[package]}.interpreter")
    kernels = {"": "AUTO", "reference": "BUILTIN_REF", "builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES"}
    interpreter = api.Interpreter(
        MODEL,
        num_threads=FAULT["threads"],
        experimental_delegates=[] if device in kernels else [api.load_delegate(device, options)],
        experimental_op_resolver_type=api.OpResolverType[kernels.get(device, "AUTO")],
    )
    interpreter.allocate_tensors()
    for port in interpreter.get_input_details():
        interpreter.set_tensor(port["index"], INPUTS[port["name"]].astype(port["dtype"]))
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[FAULT["output"]]["index"])


def tflite_micro(_: str, options: dict[str, str]) -> Any:
    api = importlib.import_module("tflite_micro.python.tflite_micro.runtime")
    interpreter = api.Interpreter.from_file(MODEL, arena_size=int(options.get("arena_size", 64 << 20)))
    for index, array in enumerate(INPUTS.values()):
        interpreter.set_input(array, index)
    interpreter.invoke()
    return interpreter.get_output(FAULT["output"])


def onnxruntime(device: str, options: dict[str, str]) -> Any:
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    api = importlib.import_module("onnxruntime")
    settings = api.SessionOptions()
    settings.intra_op_num_threads = FAULT["threads"]
    for key in [key for key in options if "." in key]:
        settings.add_session_config_entry(key, options.pop(key))
    wanted = (device or "CPU").lower()
    provider = next(name for name in api.get_available_providers() if name.lower().startswith(wanted))
    return api.InferenceSession(MODEL, settings, [(provider, options)]).run(None, INPUTS)[FAULT["output"]]


def main() -> int:
    compute, options = (sys.argv[1], {}) if sys.argv[1:] else (FAULT["compute"], FAULT["options"])
    runtime, _, device = compute.partition(":")
    runtimes = {"litert": litert, "tflite-micro": tflite_micro, "onnxruntime": onnxruntime}
    print("Reported:", FAULT["fault"], flush=True)
    missing = [key for key, value in options.items() if f"{key}={value}" in FAULT["fill_in"]]
    if runtime in runtimes and missing:
        print(f'Fill in the value of {", ".join(missing)} under "options" in fault.json first.')
        return 2
    if runtime in runtimes:
        result = runtimes[runtime](os.path.expanduser(device), options)
    else:
        print(f"This script cannot run {compute}, so it shows the saved result.")
        result = numpy.load(HERE / "actual.npy")
    if not (HERE / "actual.npy").exists():
        print("The runtime did not fail this time.")
        return 0

    expected = numpy.load(HERE / "expected.npy").astype(float).ravel()
    errors = (numpy.asarray(result, float).ravel() - expected)[numpy.isfinite(expected)]
    largest, differing = numpy.abs(errors).max(), numpy.count_nonzero(errors)
    print(f"Against {FAULT['expected_from']}, {differing} of {errors.size} values differ.")
    print(f"Largest error {largest:g}, of which rounding explains {FAULT['tolerance']:g}.")
    # Errors that are each small enough are a fault by their number.
    shows = not largest <= FAULT["tolerance"] or differing > FAULT.get("max_differing", errors.size)
    print("The fault shows." if shows else "The fault does not show.")
    return int(shows)


if __name__ == "__main__":
    sys.exit(main())
