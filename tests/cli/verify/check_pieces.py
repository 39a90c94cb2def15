"""Gives each model in a folder to its format's own checker, and fails with those that it refuses."""

import sys
from pathlib import Path

import onnx
from ai_edge_litert.interpreter import Interpreter, OpResolverType


def check(path):
    if path.suffix == ".onnx":
        onnx.checker.check_model(path, full_check=True)
    else:
        Interpreter(str(path), experimental_op_resolver_type=OpResolverType.BUILTIN_REF).allocate_tensors()


refusals = []
for path in sorted(Path(sys.argv[1]).iterdir()):
    try:
        check(path)
    except Exception as error:  # Their errors have no common base class.
        refusals.append(f"{path.name}: {error}")
sys.exit("\n".join(refusals) or 0)
