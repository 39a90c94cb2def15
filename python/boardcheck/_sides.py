"""The sides of a comparison that are no files: results, scores and callables."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from . import _program, _progress
from ._arrays import Array, ArrayFile, as_numbers, channel_axis, is_array, read_rows
from ._job import Job, is_path
from ._result import Result

ENDINGS = ("_a", "_b")
LAYOUTS = {"nchw": 0, "nhwc": 2}


def take_sides(job: Job, data: Any, labels: Any, batched: bool | None) -> None:
    """Puts a file in the place of each side, and takes the data."""
    for index, side in enumerate(job.paths):
        if isinstance(side, Result):
            job.paths[index] = job.path(f"{'ab'[index]}.json")
            Path(job.paths[index]).write_text(json.dumps(side.record))
        elif is_array(side) and not callable(side):
            job.paths[index] = job.path(f"{'ab'[index]}.npy")
            np.save(job.paths[index], as_numbers(side, "a side"))
    callables = [index for index, side in enumerate(job.paths) if callable(side) and not is_path(side)]
    if not callables:
        return job.take(data, labels, batched)
    if job.model is None:
        raise TypeError("a callable gets the inputs of the other side, so that must be a model's file")
    if data is None and "data_dir" not in job.keywords:
        raise TypeError("a callable needs 'data' to run on")
    [index] = callables
    own, other = ENDINGS[index], ENDINGS[1 - index]
    original = Original(job.paths[index], job.keywords.pop(f"layout{own}", None))
    if idle := [name for name in job.keywords if name.endswith(own)]:
        raise TypeError(f"'{idle[0]}' has no effect on a callable, which gets the other side's inputs")
    if "board" in job.keywords:
        job.keywords[f"board{other}"] = job.keywords.pop("board")
    job.take(data, labels, batched)
    job.paths[index] = original.score(job)


class Original:
    """A callable that stands for a model."""

    def __init__(self, function: Callable[..., Any], layout: str | None) -> None:
        torch = sys.modules.get("torch")
        self.torch = torch if torch and isinstance(function, torch.nn.Module) else None
        self.function: Any = function
        self.layout = layout.lower() if layout else "nchw" if self.torch else None
        if self.layout not in (None, *LAYOUTS):
            raise ValueError(f"a layout is 'nchw' or 'nhwc', not {layout!r}")
        # An exported program has no such mode to leave, and no layer that heeds it.
        is_exported = self.torch and isinstance(function, self.torch.fx.GraphModule)
        if self.torch and getattr(function, "training", False) and not is_exported:
            raise ValueError(
                "the module is in training mode, where scores are not repeatable: call its eval()"
            )
        name = getattr(function, "__name__", type(function).__name__)
        self.name = re.sub(r"\W", "", name) or "callable"

    def score(self, job: Job) -> str:
        """Gives a file of scores for the job's cases."""
        # Beside the saved inputs, the program checks that the comparison feeds the model the same.
        folder = job.path("scores")
        os.mkdir(folder)
        record, cases = save_inputs(job, folder)
        layout = record["preprocessing"].get("layout")
        skipped = [case["id"] for case in record.get("skipped", [])]
        ids = iter(sorted(case["id"] for case in record["cases"]))
        scores = None
        with _progress.counter(f"calling {self.name}") as show:
            for inputs in cases:
                row, case = self.call([self.arranged(array, layout) for array in inputs]), next(ids)
                scores = scores or ArrayFile(job.enter_context(open(f"{folder}/{self.name}.npy", "wb")), row)
                if row.shape[1:] != scores.shape:
                    raise ValueError(
                        f"{self.name} gave {scores.shape[0]} scores, and {row.size} for case {case}"
                    )
                # Rows go by position, so a skipped case needs one too.
                while skipped and skipped[0] < case:
                    scores.add(row)
                    del skipped[0]
                scores.add(row)
                show(scores.count)
        if scores is None:
            raise _program.Error("no case can be read")
        scores.add(np.zeros((len(skipped), *scores.shape)))
        return scores.finish()

    def arranged(self, case: Array, layout: str | None) -> Array:
        """As a batch of one, with the channels of an image where the callable wants them."""
        axis = LAYOUTS[layout] if layout else channel_axis(case.shape)
        if self.layout and case.ndim == 3 and axis is not None:
            case = np.ascontiguousarray(np.moveaxis(case, axis, LAYOUTS[self.layout]))
        return case[None]

    def call(self, inputs: list[Array]) -> Array:
        if self.torch:
            weights = next((it for it in self.function.parameters() if it.is_floating_point()), None)
            tensors = [self.torch.from_numpy(array) for array in inputs]
            if weights is not None:
                tensors = [it.to(weights if it.is_floating_point() else weights.device) for it in tensors]
            with self.torch.no_grad():
                output = self.function(*tensors)
        else:
            output = self.function(*inputs)
        output = getattr(output, "logits", output)
        if isinstance(output, Mapping):
            output = output["logits"] if "logits" in output else tuple(output.values())
        if isinstance(output, tuple | list) and any(getattr(part, "shape", ()) for part in output):
            if len(output) > 1:
                raise TypeError(
                    f"{self.name} returns {len(output)} arrays: wrap it to return the scores alone"
                )
            [output] = output
        return as_numbers(output, f"what {self.name} returns").astype(np.float32).reshape(1, -1)


def save_inputs(job: Job, folder: str) -> tuple[dict[str, Any], Iterator[list[Array]]]:
    """Has the model's inputs prepared. Gives the run's record, and each case's inputs."""
    path = f"{folder}/inputs/" if len(job.inputs) > 1 else f"{folder}/inputs.array.npy"
    record = job.rehearse(min(job.models), save_inputs=path, real_inputs=True)
    return record, raw_inputs(path, job.inputs) if len(job.inputs) > 1 else ([row] for row in read_rows(path))


def raw_inputs(folder: str, ports: list[dict[str, Any]]) -> Iterator[list[Array]]:
    def read(word: str, port: dict[str, Any]) -> Array:
        values = np.fromfile(
            folder + word.split(":=")[-1], "float32" if port["quantization"] else port["element_type"]
        )
        return values.reshape([size or -1 for size in port["shape"][1:]])

    with open(folder + "input_list.txt") as lines:
        for line in lines:
            yield [read(word, port) for word, port in zip(line.split(), ports, strict=True)]
