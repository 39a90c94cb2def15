#!/usr/bin/env python3
"""Checks that each runtime gives, through boardcheck, the bytes that it gives in plain Python.

    scripts/check_runtimes.py ZOO target/release/boardcheck --old-python VENV/bin/python

ZOO holds the models, their data and `cases.json`. The old Python has tflite-runtime 2.14. boardcheck
saves its inputs and outputs, and then the runtime's own API is called on those inputs. The accelerators
are found through the variables that .ci/run sets.
"""

import argparse
import importlib
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

Infer = Callable[[np.ndarray], Any]

IREE_WORKER = Path(__file__).resolve().parent.parent / "workers/iree_worker.py"
RESOLVERS = {
    "litert": "AUTO",
    "litert:reference": "BUILTIN_REF",
    "litert:builtin": "BUILTIN_WITHOUT_DEFAULT_DELEGATES",
}
# TFLite Micro has no uint8 kernels.
NOT_FOR_MICRO = "uint8"
# IREE's importer takes neither ONNX's classical models nor ONNX Runtime's own operators.
FOR_IREE = "onnx-mnist-float"
# Simulators are slow, so each has one small model of each format that it reads.
SMALL_TFLITE, SMALL_ONNX = "pretrainedResnet_quant.tflite", "mnist-12-qdq.onnx"


def litert(model: str, compute: str) -> Infer:
    package = "ai_edge_litert" if np.__version__ >= "2" else "tflite_runtime"
    api = importlib.import_module(f"{package}.interpreter")
    resolver = api.OpResolverType[RESOLVERS[compute]]
    interpreter = api.Interpreter(model, num_threads=1, experimental_op_resolver_type=resolver)
    interpreter.allocate_tensors()

    def infer(batch: np.ndarray) -> Any:
        interpreter.set_tensor(interpreter.get_input_details()[0]["index"], batch)
        interpreter.invoke()
        return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])

    return infer


def litert_gpu(model: str) -> Infer:
    from ai_edge_litert.compiled_model import CompiledModel, HardwareAccelerator

    compiled = CompiledModel.from_file(model, HardwareAccelerator.GPU)
    inputs, outputs = compiled.create_input_buffers(0), compiled.create_output_buffers(0)
    details = outputs[0].get_tensor_details()

    def infer(batch: np.ndarray) -> Any:
        inputs[0].write(batch)
        compiled.run_by_index(0, inputs, outputs)
        return outputs[0].read(np.prod(details["shape"]), details["dtype"])

    return infer


def qnn(model: str) -> Infer:
    import onnxruntime
    import onnxruntime_qnn as plugin

    onnxruntime.register_execution_provider_library(plugin.get_ep_name(), plugin.get_library_path())
    devices = [device for device in onnxruntime.get_ep_devices() if device.ep_name == plugin.get_ep_name()]
    settings = onnxruntime.SessionOptions()
    settings.add_provider_for_devices(devices, {"backend_path": plugin.get_qnn_htp_path()})
    session = onnxruntime.InferenceSession(model, settings)
    return lambda batch: session.run(None, {session.get_inputs()[0].name: batch})[0]


def openvino(model: str) -> Infer:
    import openvino

    compiled = openvino.Core().compile_model(model, "CPU", {"INFERENCE_NUM_THREADS": 1})
    return lambda batch: compiled(batch)[0]


def micro(model: str) -> Infer:
    from tflite_micro.python.tflite_micro import runtime

    interpreter = runtime.Interpreter.from_file(model, arena_size=64 << 20)

    def infer(batch: np.ndarray) -> Any:
        interpreter.set_input(batch, 0)
        interpreter.invoke()
        return interpreter.get_output(0)

    return infer


def onnxruntime(model: str) -> Infer:
    import onnxruntime

    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, settings, providers=["CPUExecutionProvider"])

    def infer(batch: np.ndarray) -> Any:
        scores = session.run(None, {session.get_inputs()[0].name: batch})[-1]
        return np.array([list(scores[0].values())], np.float32) if isinstance(scores, list) else scores

    return infer


def iree(model: str) -> Infer:
    import iree.compiler
    import iree.runtime

    importer = [sys.executable, "-m", "iree.compiler.tools.import_onnx", model, "--opset-version=17"]
    source = subprocess.run(importer, check=True, capture_output=True).stdout
    flags = ["--iree-llvmcpu-target-cpu=host"]
    content = iree.compiler.compile_str(source, target_backends=["llvm-cpu"], extra_args=flags)
    module = iree.runtime.load_vm_flatbuffer(content, driver="local-sync")
    name = next(name for name in module.vm_module.function_names if name.isidentifier())
    return lambda batch: np.asarray(module[name](batch))


def replay(compute: str, model: str, folder: str) -> int:
    """Runs the saved inputs in this interpreter, and tells whether the saved outputs are the same."""
    loaders = {"tflite-micro": micro, "onnxruntime": onnxruntime, "worker": iree}
    loaders |= {"litert:gpu": litert_gpu, "onnxruntime:QNN": qnn, "openvino": openvino}
    loader = loaders.get(compute) or loaders.get(compute.partition(":")[0])
    infer = loader(model) if loader else litert(model, compute)
    expected = np.concatenate([infer(row[np.newaxis]).reshape(1, -1) for row in np.load(f"{folder}/in.npy")])
    actual = np.load(f"{folder}/out.npy")
    return int(actual.dtype != expected.dtype or actual.tobytes() != expected.tobytes())


def backends_for(case: dict[str, Any], old_python: str) -> list[tuple[str, str]]:
    """Each `--compute` that can run the case, with the Python that has it."""
    if case["model"].endswith(".onnx"):
        workers = [f"worker:{sys.executable} -B {IREE_WORKER}"] if case["name"] == FOR_IREE else []
        return [(compute, sys.executable) for compute in ["onnxruntime", *workers]]
    computes = [*RESOLVERS, *([] if NOT_FOR_MICRO in case["name"] else ["tflite-micro"])]
    return [(compute, sys.executable) for compute in computes] + [("litert", old_python)]


def accelerators_for(case: dict[str, Any]) -> list[tuple[str, str]]:
    own = {
        SMALL_TFLITE: ("litert:gpu", sys.executable),
        SMALL_ONNX: ("onnxruntime:QNN", os.environ["BOARDCHECK_QNN_PYTHON"]),
    }.get(Path(case["model"]).name)
    return [own, ("openvino", os.environ["BOARDCHECK_OPENVINO_PYTHON"])] if own else []


def holds(case: dict[str, Any], compute: str, python: str, options: argparse.Namespace) -> bool:
    model = str(options.zoo / case["model"])
    with tempfile.TemporaryDirectory() as folder:
        words = [options.binary, "run", model, "-d", options.zoo / case["data"], "-i", str(options.limit)]
        words += [f"--{key}={case[key]}" for key in ("crop", "normalize") if key in case]
        words += ["--compute", compute, "--python", python]
        words += ["--save-inputs", f"{folder}/in.npy", "--save-outputs", f"{folder}/out.npy"]
        for command in words, [python, __file__, "--replay", compute, model, folder]:
            done = subprocess.run(command, capture_output=True, text=True, check=False)
            if done.returncode:
                print(done.stderr, end="")
                return False
    return True


def main() -> int:
    if sys.argv[1:2] == ["--replay"]:
        return replay(*sys.argv[2:])
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("zoo", type=Path)
    parser.add_argument("binary")
    parser.add_argument("--old-python", required=True)
    parser.add_argument("--limit", type=int, default=5, help="cases for each model")
    options = parser.parse_args()
    os.environ.update(VK_ICD_FILENAMES=os.environ["BOARDCHECK_FLOAT32_GPU"], ORT_DISABLE_TELEMETRY="1")
    results = []
    for case in json.loads((options.zoo / "cases.json").read_text()):
        for compute, python in backends_for(case, options.old_python) + accelerators_for(case):
            results.append(holds(case, compute, python, options))
            version = " 2.14" if python == options.old_python else ""
            print(f"{'ok  ' if results[-1] else 'FAIL'} {case['name']} on {compute}{version}", flush=True)
    print(f"{sum(results)} of {len(results)} give the same bytes")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
