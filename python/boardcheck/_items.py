"""Tells the inputs of an iterable's items from their labels, and batches from single cases."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from ._arrays import as_array, is_array, is_image, is_scalar
from ._job import Job

LABEL_KEYS = ("label", "labels", "target", "targets")
# What is ready for a model goes before what it was made from.
INPUT_KEYS = ("pixel_values", "input_values", "image", "images", "img", "x", "input", "inputs", "features")

Columns = dict[str, Any]


def class_names(feature: Any) -> list[str] | None:
    """Of a Hugging Face ClassLabel, or of a list of them."""
    return getattr(getattr(feature, "feature", feature), "names", None)


def source(data: Any) -> Any:
    """The data set inside any DataLoader and Subset."""
    while (inner := getattr(data, "dataset", data)) is not data:
        data = inner
    return data


def folder_names(data: Any) -> list[str] | None:
    """Of torchvision's ImageFolder, whose labels count its sorted folders unless they were changed."""
    if isinstance(parts := getattr(data, "datasets", None), list) and parts:  # A ConcatDataset
        first, *others = (folder_names(source(part)) for part in parts)
        return first if all(other == first for other in others) else None
    reader = getattr(getattr(type(data), "__getitem__", None), "__qualname__", None)
    if reader != "DatasetFolder.__getitem__" or data.target_transform is not None:
        return None
    names = list(data.classes)
    # Sorted, ImageNet's folders are in the order of its models' outputs.
    if len(names) == 1000 and all(re.fullmatch(r"n\d{8}", str(name)) for name in names):
        return None
    starts = {label: os.path.join(data.root, str(name), "") for label, name in enumerate(names)}
    is_unchanged = all(str(path).startswith(starts.get(label, "\0")) for path, label in data.samples)
    return names if is_unchanged else None


class Items:
    """Yields batches: the inputs by their names, and the labels. The first item settles how all are read."""

    def __init__(self, job: Job, data: Any, batched: bool | None) -> None:
        self.job, self.data, self.batched = job, data, batched
        if batched is None and getattr(data, "batch_sampler", None) is not None:
            self.batched = True
        features = getattr(source(data), "features", None)
        self.features: Mapping[str, Any] = features if isinstance(features, Mapping) else {}
        self.label_key: str | None = None
        self.input_keys: list[str] = []

    def __iter__(self) -> Iterator[tuple[Columns, Any]]:
        for item in self.uncollated():
            inputs, labels = self.split(item)
            if self.batched is None:
                self.batched = self.is_batch(next(iter(inputs.values())), labels)
            if not self.batched:
                inputs, labels = {key: [inputs[key]] for key in inputs}, None if labels is None else [labels]
            elif any(is_image(rows) or is_scalar(rows) for rows in inputs.values()):
                raise TypeError("an item of the data is a single case, where a batch was expected")
            if len(next(iter(inputs.values()))) > 0:
                yield self.chosen(inputs), labels

    def uncollated(self) -> Iterator[Any]:
        """A batch may be a plain list of whole cases."""
        for item in self.items():
            if isinstance(item, list) and item and all(map(is_whole_case, item)):
                self.batched = False
                yield from item
            else:
                yield item

    def items(self) -> Iterable[Any]:
        data = self.data
        if not isinstance(data, Iterable):
            if not (hasattr(data, "__len__") and hasattr(data, "__getitem__")):
                raise TypeError(f"'data' is a path, an array or an iterable, not {type(data).__name__}")
            return (data[index] for index in range(len(data)))
        # A Hugging Face data set's files are far smaller than their pixels, and the program decodes them.
        shown = getattr(data, "format", None)
        if isinstance(shown, Mapping) and shown.get("type") is None and hasattr(data, "cast_column"):
            for key, feature in self.features.items():
                if type(feature).__name__ == "Image" and getattr(feature, "mode", None) is None:
                    data = data.cast_column(key, type(feature)(decode=False))
        return data  # type: ignore[no-any-return]

    def split(self, item: Any) -> tuple[Columns, Any]:
        labels = None
        is_tuple = (
            isinstance(item, tuple | list) and len(item) > 0 and (is_image(item[0]) or not is_scalar(item[0]))
        )
        # A DataLoader gives its tuples as lists, but a list may also be a batch or a matrix.
        if is_tuple and (isinstance(item, tuple) or not are_alike(item)):
            if len(item) > 2:
                raise TypeError(f"an item of the data has {len(item)} parts: give (input, label) alone")
            item, labels = (*item, None)[:2]
        if is_image(item) or not isinstance(item, Mapping):
            return {"": item}, labels
        if labels is None and (self.label_key or self.find_label_key(item)):
            labels = item[self.label_key]
            if labels is None:
                raise ValueError(f"a case's '{self.label_key}' is None: label it, or leave it out")
        return {key: item[key] for key in item if key != self.label_key}, labels

    def find_label_key(self, item: Mapping[str, Any]) -> bool:
        named = self.job.keywords.pop("label_column", None)
        if named is not None and named not in item:
            raise ValueError(f"'label_column' is '{named}', and the data has {', '.join(item)}")
        found = [named] if named is not None else [key for key in LABEL_KEYS if key in item]
        # Elsewhere, `y` may be a feature or an input.
        if not found and set(item) == {"x", "y"} and len(self.job.inputs) < 2:
            found = ["y"]
        found = found or [key for key in item if class_names(self.features.get(key))]
        if len(found) > 1:
            raise ValueError(f"the labels may be {' or '.join(found)}: choose with 'label_column'")
        self.label_key = found[0] if found else None
        return bool(found)

    def chosen(self, batch: Columns) -> Columns:
        if not self.input_keys:
            self.input_keys = self.choose(batch)
        if len(self.input_keys) == 1 and not is_cell(batch, self.input_keys[0]):
            return {"": batch[self.input_keys[0]]}
        return {key: batch[key] for key in self.input_keys}

    def choose(self, batch: Columns) -> list[str]:
        """Several go to the program by their names, as the arrays of an .npz file or a table's columns."""
        whole = [key for key in batch if not is_cell(batch, key)]
        if len(batch) == 1 or not whole:
            return list(batch)
        if len(self.job.inputs) > 1:
            return [key for key in batch if not is_image(batch[key][0])]
        usual = [key for key in [*(port["name"] for port in self.job.inputs), *INPUT_KEYS] if key in whole]
        if not usual and len(whole) > 1:
            raise ValueError(f"the input may be {' or '.join(whole)}: give the data only one of these")
        return (usual or whole)[:1]

    def is_batch(self, first: Any, labels: Any) -> bool:
        if is_image(first) or is_scalar(first) or (labels is not None and is_scalar(labels)):
            return False
        if isinstance(first, list | tuple) and first and is_image(first[0]):
            return True
        if labels is not None and (isinstance(labels, set | frozenset) or len(labels) != len(first)):
            return False
        # One case's labels as a row of 0 and 1 may by chance be as long as its first axis.
        if labels is not None and not all(is_scalar(label) and label in (0, 1) for label in labels):
            return True
        shape = (len(first), *np.shape(as_array(first[0])))
        for port in self.job.inputs:
            wanted = port["shape"] or []
            # The first axis counts the cases, unless the model has no such axis.
            wanted = wanted[1:] if len(wanted) > 1 else wanted
            if None not in wanted and long_axes(wanted) in (long_axes(shape), long_axes(shape[1:])):
                return long_axes(wanted) == long_axes(shape[1:])
        raise ValueError(
            f"an item of shape {list(shape)} may be a batch or one case: give batched=True or batched=False"
        )


def is_whole_case(part: Any) -> bool:
    if isinstance(part, tuple):
        return len(part) == 2 and is_scalar(part[1]) and not is_scalar(part[0])
    return isinstance(part, Mapping) and not is_image(part)


def are_alike(parts: list[Any]) -> bool:
    """Whether a list holds cases or rows, and not an input with its label."""
    if is_array(parts[0]):
        return len(parts) > 2 and all(is_array(it) and len(it.shape) == len(parts[0].shape) for it in parts)
    if isinstance(parts[0], list) and parts[0] and is_image(parts[0][0]):
        return False
    return all(type(part) is type(parts[0]) or is_image(part) and not isinstance(part, str) for part in parts)


def is_cell(batch: Columns, key: str) -> bool:
    """Whether the column holds a number or a word for each case. Under an input's name, text is a path."""
    case = batch[key][0]
    return key != "" and is_scalar(case) and not (key in INPUT_KEYS and isinstance(case, str))


def long_axes(shape: Iterable[int]) -> list[int]:
    """The same for either layout."""
    return sorted(size for size in shape if size != 1)
