"""Writes labels that are in memory as a file."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from . import _flags
from ._arrays import as_array, is_array, is_scalar
from ._job import Job


def plain(labels: Iterable[Any]) -> list[Any]:
    """Copies, since a tensor may hold on to a whole batch or to shared memory."""
    if is_array(labels):
        array = as_array(labels)
        return array.tolist() if array.ndim == 1 else list(array.copy())
    return [plain(as_array(label)[None])[0] if is_array(label) else label for label in labels]


def write_labels(job: Job, labels: Any) -> str:
    if isinstance(labels, Mapping):
        raise TypeError(
            "'labels' has a label for each case, in the data's order: give the dictionary's values"
        )
    array = as_array(labels) if is_array(labels) or hasattr(labels, "columns") else None
    if array is None or array.dtype.kind not in "biufUS":
        cases = plain(labels if array is None else array)
        if missing := [case for case, label in enumerate(cases) if label is None]:
            raise ValueError(f"the label of case {missing[0]} is None: label it, or leave it out")
        is_rows = all(isinstance(it, list | tuple | np.ndarray) for it in cases)
        is_rows = is_rows and len(set(map(len, cases))) == 1 and np.asarray(cases[0]).dtype.kind in "biuf"
        if not is_rows:
            cases = [it if is_scalar(it) else json.dumps(plain(it), ensure_ascii=False) for it in cases]
        array = np.asarray(cases)
    np.save(job.path("labels.npy"), array)
    return job.path("labels.npy")


def by_class_names(job: Job, data: str, labels: list[Any], names: list[str]) -> list[Any]:
    """Labels that count among the data set's own `names`, whose order need not be the model's.

    As with class folders, the order counts only for a model that has as many classes and names none.
    """
    kind = job.keywords.get("labels_are")
    by_order = kind == "indices" or "class_names" not in _flags.of_command(job.command)
    is_named = any(name.startswith("class_names") for name in job.keywords)
    found = [] if by_order or is_named else [record["classes"] for record in job.survey(data)]
    # One side's names serve the other too.
    is_named = is_named or any(classes["names"] for classes in found)
    numbers = [str(number) for number in range(len(names))]
    if by_order:
        job.keywords["labels_are"] = "indices"
    elif sorted(names) == sorted(numbers):
        if names != numbers and kind is None:
            label = next(at for at in range(len(names)) if names[at] != numbers[at])
            raise ValueError(
                f"the data's label {label} stands for the class '{names[label]}'. If the model's output "
                f"{label} is that class, give labels_are='indices', and otherwise labels_are='names'"
            )
        if not is_named:
            job.keywords["labels_are"] = "indices"
    else:
        offset = job.keywords.get("label_offset", 0)
        by_order = not is_named and any(classes["count"] - offset == len(names) for classes in found)
        if by_order:
            job.write_names("class_names", names)
        else:
            job.hints[job.path("labels.npy")] = (
                "The labels are the data set's class names. For its numbers, give labels_are='indices'"
            )
        job.keywords["labels_are"] = "indices" if by_order else "names"

    def word(label: Any) -> str:
        if not 0 <= label < len(names):
            raise ValueError(
                f"the label {label} is none of the data set's {len(names)} classes: is it unlabelled?"
            )
        return str(label) if by_order else names[label]

    return [word(it) if is_scalar(it) else [word(one) for one in it] for it in labels]
