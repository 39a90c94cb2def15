"""What a job has found."""

from __future__ import annotations

import io
import json
import os
from functools import cached_property
from typing import TYPE_CHECKING, Any, TypedDict

from . import _program

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray


class Check(TypedDict, total=False):
    """One gate's verdict. Each has `name`, `passed` and `message`."""

    name: str
    passed: bool
    message: str
    value: float | None
    limit: float | None
    interval: list[float] | None
    undecided: bool
    cases_needed: int


class Result:
    """The outcome of a job that could be done. It is true if it has passed."""

    passed: bool
    """Whether no check failed: the program's exit status was 0."""

    def __init__(self, outcome: _program.Outcome, folder: str, pictures: bool) -> None:
        """The record's paths start at `folder`."""
        self.passed = outcome.status == 0
        self._text, self._outputs = outcome.text.rstrip(), outcome.outputs
        self._folder, self._pictures = folder, pictures

    @cached_property
    def record(self) -> dict[str, Any]:
        """All that the command writes with `--json`."""
        return dict(json.loads(self._outputs["json"]))

    @property
    def summary(self) -> dict[str, Any]:
        """A run's figures, such as `top1_accuracy`. Other records have theirs at the top."""
        return self.record.get("summary") or self.record

    @property
    def checks(self) -> list[Check]:
        """Each gate's verdict, and for a suite those of all its tests."""
        holders = [self.record, *self.record.get("tests", [])]
        return [check for holder in holders for check in holder.get("checks", [])]

    @cached_property
    def html(self) -> str | None:
        """The page, as `--html` writes it. A diagnosis has none."""
        if "html" in self._outputs:
            return self._outputs["html"].decode()
        if self.record.get("kind") in ("diagnosis", "input-comparison", None):
            return None
        import tempfile

        with tempfile.TemporaryFile() as record:
            record.write(self._outputs["json"])
            record.seek(0)
            flags = [] if self._pictures else ["--no-pictures"]
            folder = self._folder if os.path.isdir(self._folder) else None
            made = _program.call("report", flags, ["/dev/stdin"], ["output"], stdin=record, cwd=folder)
        if made.error:
            raise _program.Error(made.error)
        return made.outputs["output"].decode()

    def __bool__(self) -> bool:
        return self.passed

    def __repr__(self) -> str:
        return self._text

    def _repr_html_(self) -> str | None:
        from html import escape

        # In a frame, the page's styles and the notebook's leave each other alone.
        style = "width: 100%; height: 40em; border: 0; resize: vertical"
        return self.html and f'<iframe style="{style}" srcdoc="{escape(self.html)}"></iframe>'


class RunResult(Result):
    """The outcome of `run`. Its arrays have a row for each of `record["cases"]`."""

    @cached_property
    def scores(self) -> NDArray[np.float32]:
        """The model's output, dequantized, in the shape [cases, outputs]."""
        import numpy as np

        scores: NDArray[np.float32] = np.load(io.BytesIO(self._outputs["save-outputs"])).astype(np.float32)
        if quantization := self.record["model"]["output"]["quantization"]:
            scores -= quantization["zero_point"]
            scores *= np.float32(quantization["scale"])
        return scores

    @cached_property
    def predictions(self) -> NDArray[np.int64]:
        """Each case's class, or -1 for none. With several labels, a row of 0 and 1."""

        def predicted(case: dict[str, Any]) -> Any:
            decision = case.get("decision") or (case["top5"] or [{}])[0]
            return None if decision == "unknown" else decision.get("labels", decision.get("class"))

        return self._classes([predicted(case) for case in self.record["cases"]])

    @cached_property
    def labels(self) -> NDArray[np.int64]:
        """The ground truth, in the form of `predictions`."""
        return self._classes([case.get("labels", case.get("label")) for case in self.record["cases"]])

    def _classes(self, cases: list[Any]) -> NDArray[np.int64]:
        import numpy as np

        if not self.record["scoring"].get("multi_label"):
            return np.array([-1 if case is None else case for case in cases], np.int64)
        rows = np.zeros((len(cases), self.record["classes"]["count"]), np.int64)
        for row, classes in zip(rows, cases, strict=True):
            row[[] if classes is None else classes] = 1
        return rows
