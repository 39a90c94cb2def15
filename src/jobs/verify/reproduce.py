"""Runs the model in this folder, and tells whether the fault of fault.json shows. It then exits 1.

    python3 reproduce.py [litert | litert:gpu | litert:DELEGATE.so | onnxruntime:PROVIDER | openvino ...]

It needs only NumPy and the runtime, whose calls are in the worker's file beside it. Without an argument
it uses the runtime that had the fault, with its options and variables. Values that may be secret are
left out of fault.json: its "fill_in" lists those to put back. A variable may be set in its place.
If the fault was in a compiled model, compile the model here, and name the product in COMPILED_MODEL.
"""

from __future__ import annotations

import importlib
import json
import os
import sys
from typing import Any

import numpy

HERE = os.path.dirname(os.path.abspath(__file__))
with open(os.path.join(HERE, "fault.json")) as facts:
    FAULT = json.load(facts)
RUNTIMES = ("litert", "tflite-micro", "onnxruntime", "openvino")


def saved(file: str) -> Any:
    return numpy.load(os.path.join(HERE, file))


def stop(reason: str) -> None:
    print(reason)
    sys.exit(2)


def run(runtime: str, device: str, options: dict[str, str]) -> Any:
    """Starts the runtime's worker, and takes boardcheck's place."""
    name = "litert_compiled" if runtime == "litert" and device in ("gpu", "npu") else runtime
    worker = os.path.join(HERE, name.replace("-", "_") + "_worker.py")
    if not os.path.exists(worker):
        stop(f"{runtime} does not read {FAULT['model']}.")
    sys.dont_write_bytecode = True
    library: Any = importlib.import_module("boardcheck_worker")
    loaders = []
    library.refuse, library.serve = stop, lambda name, version, load: loaders.append(load)
    sys.argv[1:] = [device]
    with open(worker) as source:
        exec(compile(source.read(), worker, "exec"), {"__name__": "__main__"})

    request = library.Request(
        os.environ.get("COMPILED_MODEL", os.path.join(HERE, FAULT["model"])),
        FAULT["threads"],
        options=options,
    )
    inputs = {name: saved(file) for name, file in FAULT["inputs"].items()}
    # The file may leave sizes open.
    request.shapes = {name: list(array.shape) for name, array in inputs.items()}
    try:
        model = loaders[0](request)
    except library.Unusable as error:
        stop(f"The runtime cannot be used: {error}")
    arrays = [inputs.get(port.name, other) for port, other in zip(model.inputs, inputs.values())]
    outputs, _ = model.infer(
        [array.astype(port.dtype).reshape(port.shape) for port, array in zip(model.inputs, arrays)]
    )
    named = [place for place, port in enumerate(model.outputs) if port.name == FAULT["output_name"]]
    return outputs[named[0] if len(named) == 1 else FAULT["output"]]


def set_variables() -> None:
    """Starts this script again if it must, since the dynamic loader reads its variables only once."""
    wanted = {key: value for key, value in FAULT["env"].items() if f"{key}={value}" not in FAULT["fill_in"]}
    missing = [key for key in FAULT["env"] if key not in wanted and key not in os.environ]
    if missing:
        stop(f'Set {", ".join(missing)} first, or fill in the value under "env" in fault.json.')
    if any(os.environ.get(key) != value for key, value in wanted.items()):
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, **wanted})


def main() -> int:
    compute, options = (sys.argv[1], {}) if sys.argv[1:] else (FAULT["compute"], FAULT["options"])
    runtime, _, device = compute.partition(":")
    if runtime in RUNTIMES and not sys.argv[1:]:
        set_variables()
    print("Reported:", FAULT["fault"], flush=True)
    missing = [key for key, value in options.items() if f"{key}={value}" in FAULT["fill_in"]]
    if runtime in RUNTIMES and missing:
        stop(f'Fill in the value of {", ".join(missing)} under "options" in fault.json first.')
    if runtime in RUNTIMES and FAULT["compile"] and not sys.argv[1:] and "COMPILED_MODEL" not in os.environ:
        stop(f"Compile {FAULT['model']} with `{FAULT['compile']}`, and name the product in COMPILED_MODEL.")
    has_result = os.path.exists(os.path.join(HERE, "actual.npy"))
    if runtime in RUNTIMES:
        result = run(runtime, os.path.expanduser(device), options)
    elif has_result and not sys.argv[1:]:
        print(f"This script cannot run {compute}, so it shows the saved result.")
        result = saved("actual.npy")
    else:
        stop(f"This script cannot run {compute}: choose from {', '.join(RUNTIMES)}.")
    if not has_result:
        print("The runtime did not fail this time.")
        return 0

    expected = saved("expected.npy").astype(float).ravel()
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
