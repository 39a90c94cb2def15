"""Tests TFLite and ONNX classifiers, on a PC or an ARM Linux board.

    result = boardcheck.run("model.tflite", data=loader, normalize="imagenet", min_accuracy=0.9)
    assert result.passed, result

Each function runs the program's command of its name, and takes that command's flags as keywords.
"""

from importlib import import_module
from typing import TYPE_CHECKING

__version__: str
__all__ = [
    "Check",
    "Error",
    "Result",
    "RunResult",
    "bench",
    "check",
    "compare",
    "diagnose",
    "inspect",
    "recover",
    "run",
    "verify",
]

if TYPE_CHECKING:
    from ._commands import bench, check, compare, diagnose, inspect, recover, run, verify
    from ._program import Error
    from ._result import Check, Result, RunResult
else:
    # pytest imports this package in every project of the environment, so nothing loads before its use.
    def __getattr__(name: str) -> object:
        if name == "__version__":
            return import_module("importlib.metadata").version(__name__)
        if name not in __all__:
            raise AttributeError(f"module 'boardcheck' has no attribute '{name}'")
        home = "._commands" if name.islower() else "._program" if name == "Error" else "._result"
        return getattr(import_module(home, __name__), name)

    def __dir__() -> list[str]:
        return __all__
