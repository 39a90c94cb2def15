"""Turns data and labels that are in memory into the paths that the program takes."""

import mmap
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _progress
from ._arrays import as_array, is_array, is_image, is_scalar
from ._items import Items, class_names, folder_names, source
from ._job import Job, is_path
from ._labels import by_class_names, plain, write_labels
from ._spool import Spool, may_take_pixels

# An array is copied in parts of about this many values, since it may lie on a disk or be strided.
VALUES_AT_ONCE = 1 << 21


def write(job: Job, data: Any, labels: Any, batched: bool | None) -> tuple[Any, Any]:
    """Gives the paths of the data and of the labels, or None for what there is not."""
    if labels is None and batched is None and is_pair(data):
        data, labels = data
    if labels is not None and any(isinstance(it, set | frozenset) for it in (data, labels)):
        raise TypeError("a set has no order, so the labels cannot be paired with the cases: give lists")
    if labels is not None and "Random" in type(getattr(data, "sampler", None)).__name__:
        raise ValueError("the loader shuffles, so 'labels' is in another order: give it shuffle=False")
    path, own, names = write_cases(job, data, batched, labelled=labels is None)
    if labels is None:
        labels = own or None
    else:
        # A column of a Hugging Face data set.
        names = class_names(getattr(labels, "features", None))
    if labels is None or is_path(labels):
        return path, labels
    if names and path is not None:
        labels = by_class_names(job, path, plain(labels), names)
    return path, write_labels(job, labels)


def is_table(data: Any) -> bool:
    return hasattr(data, "columns") and hasattr(data, "to_csv")


def names_files(column: Any) -> bool:
    """The table is written elsewhere, so its paths must become absolute."""
    first = next(iter(column), None)
    return is_path(first) and first is not None and "." in os.fspath(first) and os.path.isfile(first)


def is_pair(data: Any) -> bool:
    """Whether `data` is (inputs, labels), and not two cases."""
    if not isinstance(data, tuple | list) or len(data) != 2:
        return False
    if is_table(data[0]):
        return not is_table(data[1])
    if all(map(is_array, data)):
        is_one_each = data[0].shape[:1] == data[1].shape[:1] and len(data[1].shape) == 1
        return bool(data[0].shape[1:] != data[1].shape[1:]) and (isinstance(data, tuple) or is_one_each)
    inputs, labels = data
    are_columns = all(isinstance(it, list) or is_array(it) and len(it.shape) > 0 for it in data)
    if not (isinstance(data, tuple) and are_columns and len(inputs) == len(labels) > 0):
        return False
    return is_scalar(labels[0]) and (is_image(inputs[0]) or not is_scalar(inputs[0]))


def write_cases(
    job: Job, data: Any, batched: bool | None, labelled: bool
) -> tuple[Any, list[Any], list[str] | None]:
    """Gives the path. If `labelled`, also the cases' own labels, and the classes that those count among."""
    if data is None or is_path(data):
        return data, [], None
    if is_table(data):
        # As a table, so that the program matches the columns with the model's features.
        files = {name: data[name].map(os.path.abspath) for name in data.columns if names_files(data[name])}
        if files:
            data = data.copy()
            for name, paths in files.items():
                data[name] = paths
        data.to_csv(job.path("data.csv"), index=False)
        # Without this, pandas' default names 0, 1, 2 would be a case.
        job.keywords["header"] = True
        return job.path("data.csv"), [], None
    if (path := mapped_file(data)) and not (data.dtype.kind == "f" and may_take_pixels(job)):
        return path, [], None

    if is_image(data):
        data, batched = [data], False
    elif is_array(data):
        data, batched = parts(data), True
    elif isinstance(data, Mapping):
        if not all(is_array(column) or isinstance(column, list) for column in data.values()):
            keys = ", ".join(map(str, list(data)[:5])) + ", ..." * (len(data) > 5)
            raise TypeError(f"'data' holds {keys}: give one of them, or arrays by name")
        data, batched = [data], True
    items, spool, own = Items(job, data, batched), Spool(job), []
    with _progress.counter("reading the data") as show:
        for inputs, truth in items:
            spool.add(inputs)
            if labelled and truth is not None:
                own += plain(truth)
            if own and len(own) != spool.count:
                raise ValueError(f"the data's first {spool.count} cases have {len(own)} labels")
            show(spool.count)
    path, job.is_spooled = spool.finish(), True
    return path, own, class_names(items.features.get(items.label_key or "")) or folder_names(source(data))


def mapped_file(data: Any) -> str | None:
    """The .npy file that `data` is the whole of, which needs no copy."""
    is_whole = isinstance(data, np.memmap) and isinstance(data.base, mmap.mmap) and data.mode != "c"
    if not (is_whole and str(data.filename).endswith(".npy") and os.path.isfile(data.filename)):
        return None
    try:
        saved = np.load(data.filename, mmap_mode="r")
    except ValueError:
        return None
    is_same = all(
        getattr(saved, name) == getattr(data, name) for name in ("shape", "dtype", "strides", "offset")
    )
    return str(data.filename) if is_same else None


def parts(array: Any) -> Iterator[Any]:
    if len(array.shape) == 0:
        raise TypeError("'data' is a single value, not an array of cases")
    step = max(1, VALUES_AT_ONCE // max(1, int(np.prod(array.shape[1:]))))
    for start in range(0, array.shape[0], step):
        part = as_array(array[start : start + step])
        yield (part.tolist() if part.dtype.kind in "OU" else part,)
