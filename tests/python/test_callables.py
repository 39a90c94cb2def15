"""Sides of a comparison that are no files."""

import shutil
from pathlib import Path
from types import SimpleNamespace

import boardcheck
import numpy as np
import pytest
from conftest import DIGITS, FILES, FLOAT, INT8, LABELS, ONNX, PIXELS, SCORES, TENSORS, original


def test_a_faithful_export_passes_and_another_fails():
    once = zip(TENSORS, LABELS, strict=True)
    assert boardcheck.compare(original, FLOAT, once, min_agreement=1, max_score_error=1e-4)
    assert boardcheck.compare(INT8, original, DIGITS, max_drop=0.01)
    assert not boardcheck.compare(lambda x: original(x[:, ::-1]), FLOAT, DIGITS, min_agreement=0.9)


@pytest.mark.parametrize(
    ("data", "keywords", "expected"),
    [
        (DIGITS, {}, TENSORS),
        (DIGITS, {"normalize": "none"}, TENSORS),
        # The model's input clips the negative half, which must not be hidden from the comparison.
        (DIGITS, {"normalize_b": "signed"}, TENSORS * 2 - 1),
        (TENSORS + 0.001, {}, TENSORS + 0.001),
        ((PIXELS ^ 128).view(np.int8), {}, TENSORS),
    ],
)
def test_a_callable_gets_the_values_before_they_are_quantized(data, keywords, expected):
    seen = []
    boardcheck.compare(lambda x: seen.append(x) or original(x), INT8, data, **keywords)
    np.testing.assert_allclose(np.concatenate(seen), expected, atol=1e-6)


@pytest.mark.parametrize("keywords", [{"sample": 20}, {"cases": "7,3,150-160"}, {"shard": "2/3"}, {}])
def test_scores_stay_with_their_cases(keywords):
    shutil.copytree(DIGITS, "digits")
    for name in "0/0.png", "5/0.png", "9/z.png":
        Path("digits", name).write_text("damaged")
    gates = {"max_score_error": 1e-4, "max_skipped": 3, "skip_unreadable": True}
    result = boardcheck.compare(original, FLOAT, "digits", normalize="unit", **gates, **keywords)
    assert result.passed and result.summary["agreeing"] > 10, result


@pytest.mark.parametrize(
    "wrap",
    [lambda it: SimpleNamespace(logits=it), lambda it: {"out": it}, lambda it: [it], np.ndarray.tolist],
)
def test_layouts_and_wrapped_outputs(wrap):
    keywords = {"layout_a": "nhwc", "normalize": "unit", "sample": 20, "max_score_error": 1e-4}
    assert boardcheck.compare(lambda x: wrap(original(x)), ONNX, DIGITS, **keywords)


def test_labels_choose_the_callables_cases_too():
    assert boardcheck.compare(original, FLOAT, TENSORS, LABELS, sample=20, max_score_error=1e-4)
    Path("some.txt").write_text(
        "".join(f"{it.parent.name}/{it.name} {it.parent.name}\n" for it in FILES[::-7])
    )
    assert boardcheck.compare(original, FLOAT, DIGITS, "some.txt", max_score_error=1e-4)


def test_results_and_arrays_are_sides():
    assert boardcheck.compare(
        boardcheck.run(FLOAT, TENSORS), boardcheck.run(INT8, TENSORS), min_agreement=0.98
    )
    assert boardcheck.compare(SCORES, FLOAT, TENSORS, max_score_error=1e-4)
    assert not boardcheck.compare(SCORES[::-1], FLOAT, TENSORS, min_agreement=0.5)


def test_what_cannot_work_is_refused():
    with pytest.raises(TypeError, match="must be a model's file"):
        boardcheck.compare(original, original, DIGITS)
    with pytest.raises(TypeError, match="'normalize_a' has no effect"):
        boardcheck.compare(original, FLOAT, DIGITS, normalize_a="unit")
    with pytest.raises(TypeError, match="returns 2 arrays"):
        boardcheck.compare(lambda x: (x, x), FLOAT, TENSORS)
    with pytest.raises(ZeroDivisionError):
        boardcheck.compare(lambda x: 1 / 0, FLOAT, TENSORS)
