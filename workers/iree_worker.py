"""The worker of `--compute iree`, which runs a .vmfb module, and an example for workers of your own.

    pip install iree-base-runtime iree-base-compiler onnx
    boardcheck run model.onnx -d images --compute "worker:python3 workers/iree_worker.py"

Started that way, it compiles an .onnx model itself. A .vmfb that does not declare its inputs takes
those of its source under --compile, and else float32 in the shape that --input-shape gives.
The options are `driver`, such as vulkan, and `function`, for a module that exports several.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path
from typing import Any

from boardcheck_worker import Model, Port, Request, refuse, serve, setting, timed

try:
    import iree.runtime
    import numpy
except ModuleNotFoundError:
    refuse(f"IREE is not installed: run `{sys.executable} -m pip install iree-base-runtime`")

TYPES = {"f": "float", "i": "int", "si": "int", "ui": "uint"}
FOR_THIS_CPU = [
    "--iree-hal-target-device=local",
    "--iree-hal-local-target-device-backends=llvm-cpu",
    "--iree-llvmcpu-target-cpu=host",
]


def compile_onnx(path: str) -> tuple[bytes, str]:
    """The module and its function's declaration. The compiler's memory is not this process's."""
    with tempfile.TemporaryDirectory() as folder:
        source, module = f"{folder}/model.mlir", f"{folder}/model.vmfb"
        tools = [sys.executable, "-m"]
        importer = [*tools, "iree.compiler.tools.import_onnx", path, "-o", source]
        # IREE lacks old operator sets, and not every new one can be converted down.
        if subprocess.run([*importer, "--opset-version=17"]).returncode:
            subprocess.run(importer, check=True)
        compiler = "iree.compiler.tools.scripts.iree_compile"
        subprocess.run([*tools, compiler, source, *FOR_THIS_CPU, "-o", module], check=True)
        with open(source) as lines:
            return Path(module).read_bytes(), next(line for line in lines if "func.func" in line)


def input_ports(declaration: str, request: Request) -> list[Port]:
    """From the types before the arrow, which are spelled `tensor<?x8xf32>` or `vtensor<[?,8],f32>`."""
    tensors = re.findall(r"tensor<([\d?x,\[\]]*)([fsui]+)(\d+)>", declaration.partition("->")[0])
    inputs = [
        ("bool" if bits == "1" else TYPES[kind] + bits, sizes, f"input{index}")
        for index, (sizes, kind, bits) in enumerate(tensors)
    ]
    source = [(kind, sizes, name) for role, kind, sizes, name in request.source if role == "input"]
    if len(source) == len(inputs):
        inputs = [(kind, sizes, own[2]) for (kind, sizes, _), own in zip(inputs, source)]
    inputs = inputs or source
    if not inputs and request.input_shape is None:
        raise ValueError(
            f"the module does not declare its input: give its shape with {setting('input-shape')}"
        )
    ports = []
    for kind, sizes, name in inputs or [("float32", "", "input0")]:
        declared = [None if size == "?" else int(size) for size in re.findall(r"\d+|\?", sizes)]
        ports.append(Port(name, kind, request.settle(name, declared, len(inputs) <= 1)))
    return ports


def output_ports(arrays: list[Any], request: Request) -> list[Port]:
    """IREE's integers may have no sign, and then come as signed ones."""
    stated = [kind for role, kind, _, _ in request.source if role == "output"]
    ports = [Port(f"output{index}", array.dtype, array.shape) for index, array in enumerate(arrays)]
    for port, kind in zip(ports, stated):
        if kind == f"u{port.dtype}":
            port.dtype = kind
    return ports


class IreeModel(Model):
    def __init__(self, request: Request) -> None:
        request.compiling()
        is_onnx = request.path.endswith(".onnx")
        content, declaration = (
            compile_onnx(request.path) if is_onnx else (Path(request.path).read_bytes(), "")
        )
        iree.runtime.flags.parse_flags(f"--task_topology_group_count={request.threads}")
        driver = request.options.get("driver", "local-task" if request.threads > 1 else "local-sync")
        config = iree.runtime.Config(driver)
        module = iree.runtime.VmModule.copy_buffer(config.vm_instance, content)
        name = request.options.get("function") or next(
            name for name in module.function_names if name.isidentifier()
        )
        self.function = iree.runtime.load_vm_module(module, config)[name]
        reflection = module.lookup_function(name).reflection
        self.inputs = input_ports(reflection.get("iree.abi.declaration", declaration), request)
        self.outputs = output_ports(self.infer(self.zeros())[0], request)

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        results, nanoseconds = timed(self.function, *inputs)
        results = results if isinstance(results, tuple) else [results]
        return [numpy.asarray(result) for result in results], nanoseconds


if __name__ == "__main__":
    serve("iree", version("iree-base-runtime"), IreeModel)
