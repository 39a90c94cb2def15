"""A function for each command."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol

from ._job import Job, is_path
from ._result import Result, RunResult
from .keywords import (
    BenchKeywords,
    CheckKeywords,
    CompareKeywords,
    DiagnoseKeywords,
    InspectKeywords,
    Path,
    RecoverKeywords,
    RunKeywords,
    VerifyKeywords,
)

if TYPE_CHECKING:
    from typing_extensions import Unpack


class Indexed(Protocol):
    """An array of any framework, or a PyTorch data set."""

    def __getitem__(self, index: Any, /) -> Any: ...


Data = Path | Indexed | Iterable[Any]
Side = Path | Result | Indexed | Callable[..., Any]


def run(
    model: Path,
    data: Data | None = None,
    labels: Data | None = None,
    *,
    batched: bool | None = None,
    **keywords: Unpack[RunKeywords],
) -> RunResult:
    """Runs test cases, checks them and reports accuracy.

    `data` is a path, an array, or an iterable of images or tensors: alone, as (input, label), or as
    dictionaries. `labels` is a path, or has a label for each case. `batched` tells whether the items are
    batches, where nothing else does. Every flag of `boardcheck run --help` is a keyword.
    """
    with Job("run", keywords, [model]) as job:
        job.take(data, labels, batched)
        return job.execute(RunResult)


def compare(
    a: Side,
    b: Side,
    data: Data | None = None,
    labels: Data | None = None,
    *,
    batched: bool | None = None,
    **keywords: Unpack[CompareKeywords],
) -> Result:
    """Judges `b` against the reference `a`, case by case.

    A side is a file, an earlier result, an array of scores, or a callable such as the PyTorch or Keras
    original. The callable gets each of the other side's inputs, unquantized, as a batch of one, and returns
    its scores. `layout_a` or `layout_b` puts the channels where it wants them.
    """
    with Job("compare", keywords, [a, b]) as job:
        if all(map(is_path, job.paths)):
            job.take(data, labels, batched)
        else:
            from ._sides import take_sides

            take_sides(job, data, labels, batched)
        return job.execute(Result)


def verify(
    model: Path | None = None,
    data: Data | None = None,
    labels: Data | None = None,
    *,
    batched: bool | None = None,
    **keywords: Unpack[VerifyKeywords],
) -> Result:
    """Tells whether the differences of the runtime `compute` are rounding or a fault, and where."""
    return perform("verify", [] if model is None else [model], keywords, data, labels, batched)


def recover(
    original: Path,
    quantized: Path,
    data: Data | None = None,
    labels: Data | None = None,
    *,
    batched: bool | None = None,
    **keywords: Unpack[RecoverKeywords],
) -> Result:
    """Wins back the accuracy that a quantized model has lost against its float original."""
    return perform("recover", [original, quantized], keywords, data, labels, batched)


def diagnose(
    model: Path,
    data: Data | None = None,
    labels: Data | None = None,
    *,
    batched: bool | None = None,
    **keywords: Unpack[DiagnoseKeywords],
) -> Result:
    """Finds the preprocessing and label offset that a model expects."""
    return perform("diagnose", [model], keywords, data, labels, batched)


def bench(
    models: Path | Iterable[Path],
    data: Data | None = None,
    labels: Data | None = None,
    *,
    batched: bool | None = None,
    **keywords: Unpack[BenchKeywords],
) -> Result:
    """Measures latency and memory across runtimes, threads, cores and batch sizes."""
    paths = [models] if isinstance(models, str | os.PathLike) else list(models)
    return perform("bench", paths, keywords, data, labels, batched)


def inspect(model: Path, **keywords: Unpack[InspectKeywords]) -> Result:
    """Shows a model's inputs, outputs and operators, and which runtimes can run it."""
    return perform("inspect", [model], keywords)


def check(suite: Path, **keywords: Unpack[CheckKeywords]) -> Result:
    """Runs a suite. If a test cannot be done, the `Error` holds the others' `result`."""
    return perform("check", [suite], keywords)


def perform(
    command: str,
    paths: list[Any],
    keywords: Mapping[str, Any],
    data: Data | None = None,
    labels: Data | None = None,
    batched: bool | None = None,
) -> Result:
    with Job(command, keywords, paths) as job:
        job.take(data, labels, batched)
        return job.execute(Result)
