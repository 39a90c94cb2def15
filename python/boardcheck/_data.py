"""Turns data and labels that are in memory into the paths that the program takes."""

import mmap
import os
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from . import _progress
from ._arrays import as_array, is_array, is_image
from ._items import Items, class_names
from ._job import Job, is_path
from ._labels import by_class_names, plain, write_labels
from ._spool import Spool, scales_pixels

# An array is copied in parts of about this many values, since it may lie on a disk or be strided.
VALUES_AT_ONCE = 1 << 21


def write(job: Job, data: Any, labels: Any, batched: bool | None) -> tuple[Any, Any]:
    """Gives the paths of the data and of the labels, or None for what there is not."""
    is_pair = isinstance(data, tuple) and len(data) == 2 and all(map(is_array, data))
    if is_pair and labels is None and batched is None and data[0].shape[1:] != data[1].shape[1:]:
        data, labels = data
    if labels is not None and "Random" in type(getattr(data, "sampler", None)).__name__:
        raise ValueError("the loader shuffles, so 'labels' is in another order: give it shuffle=False")
    if labels is not None and not is_path(labels):
        labels = write_labels(job, labels)
    if data is None or is_path(data):
        return data, labels
    if hasattr(data, "columns") and hasattr(data, "to_csv"):
        # As a table, so that the program matches the columns with the model's features.
        data.to_csv(job.path("data.csv"), index=False)
        return job.path("data.csv"), labels
    if (path := mapped_file(data)) and not (data.dtype.kind == "f" and scales_pixels(job.keywords)):
        return path, labels

    if is_image(data):
        data, batched = [data], False
    elif is_array(data):
        data, batched = parts(data), True
    elif isinstance(data, Mapping):
        if not all(is_array(column) or isinstance(column, list) for column in data.values()):
            raise TypeError(f"'data' holds {', '.join(map(str, data))}: give one of them, or arrays by name")
        data, batched = [data], True
    items, spool, own = Items(job, data, batched), Spool(job), []
    with _progress.counter("reading the data") as show:
        for inputs, truth in items:
            spool.add(inputs)
            if labels is None and truth is not None:
                own += plain(truth)
            if own and len(own) != spool.count:
                raise ValueError(f"the data's first {spool.count} cases have {len(own)} labels")
            show(spool.count)
    path, job.is_spooled = spool.finish(), True
    if own and (names := class_names(items.features.get(items.label_key or ""))):
        own = by_class_names(job, path, own, names)
    return path, write_labels(job, own) if own else labels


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
