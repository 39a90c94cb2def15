#!/usr/bin/env python3
"""Quantizes a float model by a recipe from `boardcheck recover`.

    follow_recipe.py recipe.json FLOAT_MODEL inputs.npy OUTPUT

inputs.npy has a calibration case in each row, as `boardcheck run --save-inputs` writes them.
An ONNX model needs onnxruntime and onnx, and a TFLite model ai-edge-quantizer.
"""

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np


def with_onnx_runtime(recipe: dict[str, Any], model: Path, cases: np.ndarray, output: Path) -> None:
    from onnxruntime import InferenceSession
    from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

    class Cases(CalibrationDataReader):  # type: ignore[misc]
        name, rows = InferenceSession(model).get_inputs()[0].name, iter(cases)

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(({self.name: row[None]} for row in self.rows), None)

    def typed(value: Any) -> Any:
        """JSON has neither ONNX Runtime's types nor float32."""
        if isinstance(value, dict):
            return {
                key: QuantType[one] if key.endswith("_type") and isinstance(one, str) else typed(one)
                for key, one in value.items()
            }
        if isinstance(value, list):
            return [typed(one) for one in value]
        return np.array(value, np.float32) if isinstance(value, float) else value

    quantize_static(model, output, Cases(), **typed(recipe["quantize_static"]))


def with_ai_edge_quantizer(recipe: dict[str, Any], model: Path, cases: np.ndarray, output: Path) -> None:
    from ai_edge_litert.interpreter import Interpreter
    from ai_edge_quantizer.quantizer import Quantizer

    [(key, signature)] = Interpreter(str(model)).get_signature_list().items()
    quantizer = Quantizer(str(model), recipe["recipe"])
    ranges = quantizer.calibrate({key: [{signature["inputs"][0]: row[None]} for row in cases]})
    for name, ends in recipe["calibration"].items():
        if name in ranges:
            ranges[name].update({end: np.full_like(ranges[name][end], value) for end, value in ends.items()})
    output.write_bytes(quantizer.quantize(ranges).quantized_model)


def follow(recipe: dict[str, Any], model: Path, cases: np.ndarray, output: Path) -> None:
    quantize = with_onnx_runtime if "quantize_static" in recipe else with_ai_edge_quantizer
    quantize(recipe, model, cases, output)


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    recipe_file, float_model, inputs, result = map(Path, sys.argv[1:])
    follow(json.loads(recipe_file.read_text()), float_model, np.load(inputs), result)
