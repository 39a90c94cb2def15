"""Runs cases on the engine, all in one process, and judges its answers."""

import base64
import json
import os
import shlex
import subprocess
import tempfile
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from scripts.check_onnx.cases import Case

TEST = "onnx::conformance::answer_the_cases_in_a_folder"
# Relative to a value, and to the largest value of its tensor.
TOLERANCES = {"float16": (4e-3, 2e-3), "float32": (1e-4, 2e-6), "float64": (1e-6, 1e-8)}


@dataclass
class Verdict:
    case: Case
    # For each form of the case that gives a wrong value or fails, what happened.
    faults: list[str]
    # The engine's reason, if it refuses every form.
    refusal: str | None


def answers(command: str, models: Iterable[onnx.ModelProto]) -> list[list[dict[str, Any]]]:
    """For each model, what the engine says of each output."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for number, model in enumerate(models):
            (folder / f"{number}.onnx").write_bytes(model.SerializeToString())
        test = [*shlex.split(command), "--quiet", "--ignored", "--exact", TEST]
        subprocess.run(test, env={**os.environ, "ONNX_CASES": name}, check=True, stdout=subprocess.DEVNULL)
        by_file = json.loads((folder / "answers.json").read_text())
    return [by_file[f"{number}.onnx"] for number in range(len(by_file))]


def run(command: str, cases: list[Case]) -> list[Verdict]:
    forms = [dict(case.forms()) for case in cases]
    given = iter(answers(command, (model for models in forms for model in models.values())))
    return [
        judge(case, {form: next(given) for form in models}) for case, models in zip(cases, forms, strict=True)
    ]


def judge(case: Case, answers: dict[str, list[dict[str, Any]]]) -> Verdict:
    faults, refusals = [], []
    for form, outputs in answers.items():
        for expected, answer in zip(case.expected, outputs, strict=True):
            if fault := answer.get("failed") or (
                "refused" not in answer and difference(answer, expected, case.tolerance)
            ):
                faults.append(f"{form}: {fault}")
            elif fault := arbiters_difference(answer, expected, case):
                faults.append(f"{form}, in float64: {fault}")
        refusals.append(next((each["refused"] for each in outputs if "refused" in each), None))
    return Verdict(case, faults, refusals[min(1, len(refusals) - 1)] if all(refusals) else None)


def arbiters_difference(answer: dict[str, Any], expected: Any, case: Case) -> str | None:
    """The arbiter does not round, so it may be half a step from an integer, and further after a quantizer."""
    earlier = (node.op_type for node in case.model.graph.node[:-1])
    if (
        not answer.get("precise")
        or not isinstance(expected, np.ndarray | np.generic)
        or any("Quantize" in operator or "QLinear" in operator for operator in earlier)
        or case.operator == "DynamicQuantizeMatMul"
        or (case.operator == "Cast" and expected.dtype == np.float16)
    ):
        return None
    values = np.frombuffer(base64.b64decode(answer["precise"]), np.float64)
    if values.size != expected.size:
        return f"it gives {values.size} values, not {expected.size}"
    if expected.dtype.name in TOLERANCES:
        with np.errstate(over="ignore"):
            narrowed = values.astype(answer["type"]).tobytes()
        return difference({**answer, "bytes": base64.b64encode(narrowed)}, expected, case.tolerance)
    error = np.abs(values - np.asarray(expected, np.float64).ravel()).max()
    return None if error <= 0.51 else f"it is {error} steps off"


def difference(answer: dict[str, Any], expected: Any, tolerance: float) -> str | None:
    actual = np.frombuffer(base64.b64decode(answer["bytes"]), answer["type"]).reshape(answer["shape"])
    if isinstance(expected, list) and expected and isinstance(expected[0], dict):
        scores = [{str(label): score for label, score in row.items()} for row in expected]
        classes = answer["classes"] or scores[0]
        expected = np.array([[row[label] for label in classes] for row in scores], np.float32)
    if not isinstance(expected, np.ndarray | np.generic):
        return "it gives a tensor for a sequence or an optional value"
    if answer["gives_labels"] and answer["classes"]:
        labels = dict(enumerate(answer["classes"]))
        actual = np.array([labels.get(index, "no class") for index in actual.ravel()])
        expected = expected.astype(str).ravel()
    if actual.shape != expected.shape:
        return f"the shape is {actual.shape}, not {expected.shape}"
    if expected.dtype.name in TOLERANCES:
        if actual.dtype != np.promote_types(expected.dtype, np.float32):
            return f"the type is {actual.dtype}, not {expected.dtype}"
        relative, of_largest = TOLERANCES[expected.dtype.name]
        largest = np.abs(expected[np.isfinite(expected)]).max(initial=1).astype(float)
        right = np.isclose(
            actual, expected, max(relative, tolerance), of_largest * min(largest, 100), equal_nan=True
        )
    else:
        # The engine gives the types that it lacks, such as uint64, as int64.
        right = actual == (expected.astype(np.int64) if expected.dtype == np.uint64 else expected)
    if np.all(right):
        return None
    wrong = ~np.asarray(right)
    examples = f"{actual[wrong][:3]} for {np.asarray(expected)[wrong][:3]}"
    return f"{wrong.sum()} of {wrong.size} values differ: {examples}"
