"""Arrays of any framework as NumPy's, and as .npy files that grow."""

import os
import sys
from collections.abc import Iterator, Mapping
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

HEADER_BYTES = 256


def is_array(value: object) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype")


def is_image(value: object) -> bool:
    """Pillow's, a file's path, or a file as Hugging Face holds it before decoding."""
    pillow = sys.modules.get("PIL.Image")
    is_encoded = isinstance(value, Mapping) and set(value) == {"bytes", "path"}
    return (
        is_encoded or isinstance(value, str | os.PathLike) or bool(pillow and isinstance(value, pillow.Image))
    )


def is_scalar(value: Any) -> bool:
    if is_array(value):
        return len(value.shape) == 0
    return value is None or isinstance(value, str | bytes | int | float)


def as_array(value: Any) -> Array:
    if hasattr(value, "detach"):
        value = value.detach().cpu()
        value = value.float() if "bfloat16" in str(value.dtype) else value
    array = np.asarray(value.toarray() if hasattr(value, "toarray") else value)
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def as_numbers(value: Any, what: str) -> Array:
    try:
        array = as_array(value)
    except ValueError as cause:
        raise TypeError(f"{what} is no array of numbers: {cause}") from cause
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{what} is no array of numbers, but a {type(value).__name__} of {array.dtype}")
    return array


def channel_axis(shape: tuple[int, ...]) -> int | None:
    """Where a case of this shape has its colours, if it has any."""
    return next((axis for axis in (2, 0) if len(shape) == 3 and shape[axis] in (1, 3)), None)


class ArrayFile:
    """Rows of one shape and type, whose number is known only at the end."""

    def __init__(self, file: BinaryIO, first: Array) -> None:
        self.file, self.shape, self.dtype, self.count = file, first.shape[1:], first.dtype, 0
        file.seek(HEADER_BYTES)

    def add(self, rows: Array) -> None:
        self.file.write(np.ascontiguousarray(rows, self.dtype).data)
        self.count += len(rows)

    def finish(self) -> str:
        header = {"descr": self.dtype.str, "fortran_order": False, "shape": (self.count, *self.shape)}
        size = HEADER_BYTES - 10
        self.file.seek(0)
        self.file.write(b"\x93NUMPY\1\0" + size.to_bytes(2, "little"))
        self.file.write(repr(header).encode().ljust(size - 1) + b"\n")
        self.file.close()
        return self.file.name


def read_rows(path: str) -> Iterator[Array]:
    """Yields each row of a .npy file. Unlike a mapping of the file, that keeps none in memory."""
    mapped = np.load(path, mmap_mode="r")
    with open(path, "rb") as file:
        file.seek(mapped.offset)
        for _ in range(len(mapped)):
            yield np.fromfile(file, mapped.dtype, mapped.size // len(mapped)).reshape(mapped.shape[1:])
