"""Writes cases to the job's folder as they come, in a form that the program reads."""

import csv
import os
import zipfile
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from ._arrays import Array, ArrayFile, as_array, as_numbers, channel_axis, is_image, is_scalar, read_rows
from ._job import Job

# These take pixels from 0 to 255.
FOR_PIXELS = ("unit", "signed", "imagenet")


def scales_pixels(keywords: Mapping[str, Any]) -> bool:
    sides = ("", "_a", "_b")
    scales = [keywords.get(name + side, 0) for name in ("mean", "std") for side in sides]
    # No such mean or deviation is meant for values from 0 to 1.
    with suppress(TypeError, ValueError):
        if any(
            as_array(it.split(",") if isinstance(it, str) else it).astype(float).max() > 10 for it in scales
        ):
            return True
    return any(keywords.get(f"normalize{side}") in FOR_PIXELS for side in sides)


def may_have_config(job: Job) -> bool:
    """Only the program can tell, but asking it costs the loading of a model."""
    folders = (folder for model in job.models.values() for folder in Path(model).absolute().parents[:2])
    is_named = any(name.startswith("model_config") for name in job.keywords)
    return is_named or any(any(folder.glob("*config.json")) for folder in folders)


def may_take_pixels(job: Job) -> bool:
    has_own_scale = any(name.startswith(("normalize", "mean", "std", "values")) for name in job.keywords)
    return scales_pixels(job.keywords) or (not has_own_scale and may_have_config(job))


def takes_pixels(job: Job, pixels: Array) -> bool:
    """Whether a keyword or a model's files normalize these, which were tensors from 0 to 1."""
    if not may_have_config(job):
        return scales_pixels(job.keywords)
    np.save(job.path("first.npy"), pixels[:1])
    records = [it for it in job.survey(job.path("first.npy")) if it["preprocessing"]["kind"] == "image"]
    choices = [(it["setting"], it["origin"]) for record in records for it in record["choices"]]
    is_stated = any(name in ("normalize", "mean", "std") and origin == "model" for name, origin in choices)
    if not (is_stated or scales_pixels(job.keywords)):
        return False
    # Tensors of the input's size have had their crop.
    axis = channel_axis(pixels.shape[1:])
    size = [side for at, side in enumerate(pixels.shape[1:]) if at != axis]
    is_framed = all(size == [it["preprocessing"][side] for side in ("height", "width")] for it in records)
    has_own_frame = any(name.startswith(("crop", "letterbox", "stretch")) for name in job.keywords)
    if records and is_framed and not has_own_frame:
        job.keywords["stretch"] = True
    return True


def as_pixels(rows: Array) -> Array | None:
    """The pixels, if `rows` are exactly those divided by 255, as after torchvision's `ToTensor`."""
    if rows.dtype.kind != "f" or rows.ndim < 3 or not (0 <= rows.min() and rows.max() <= 1):
        return None
    levels = rows.astype(np.float32) * 255
    whole = np.rint(levels)
    return whole.astype(np.uint8) if np.abs(levels - whole).max() < 1e-3 else None


class Files:
    """A file for each case, for images and for arrays that differ in size."""

    def __init__(self, job: Job) -> None:
        self.folder, self.count = job.path("data"), 0
        os.mkdir(self.folder)
        self.list = job.enter_context(open(os.path.join(self.folder, "files.txt"), "w"))
        # The pictures will be gone when the page is asked for.
        job.has_own_page = True

    def next(self, ending: str) -> str:
        name = f"{self.count:06}{ending}"
        self.count += 1
        print(name, file=self.list)
        return os.path.join(self.folder, name)

    def add(self, case: Any) -> None:
        if isinstance(case, np.ndarray):
            self.add_array(case)
        elif isinstance(case, str | os.PathLike):
            if not os.path.isfile(case):
                raise FileNotFoundError(f"case {self.count} of the data is no file: {os.fspath(case)!r}")
            os.symlink(os.path.abspath(case), self.next(os.path.splitext(case)[1]))
        elif isinstance(case, Mapping) and case["bytes"] is None:
            self.add(case["path"])
        elif isinstance(case, Mapping):
            ending = os.path.splitext(case["path"] or "")[1]
            with open(
                self.next(ending or (".jpg" if case["bytes"][:2] == b"\xff\xd8" else ".png")), "wb"
            ) as file:
                file.write(case["bytes"])
        elif case.mode in ("RGB", "L"):
            case.save(self.next(".ppm" if case.mode == "RGB" else ".pgm"))
        elif case.mode in ("RGBA", "LA", "P", "I;16"):
            # The program has rules for alpha and for 16 bits. EXIF would turn the pixels that were given.
            case.save(self.next(".png"), compress_level=1, exif=b"")
        elif case.mode in ("I", "F"):
            raise TypeError(f"case {self.count} is an image of mode {case.mode}: convert it, or give arrays")
        else:
            self.add(case.convert("RGB"))

    def add_array(self, case: Array) -> None:
        axis = channel_axis(case.shape)
        if case.dtype != np.uint8 or (axis is None and case.ndim != 2):
            np.save(self.next(".npy"), case)
            return
        pixels = case[..., None] if axis is None else np.moveaxis(case, axis, 2)
        height, width, channels = pixels.shape
        with open(self.next(".ppm" if channels == 3 else ".pgm"), "wb") as file:
            file.write(b"P%d %d %d 255\n" % (6 if channels == 3 else 5, width, height) + pixels.tobytes())

    def finish(self) -> str:
        self.list.close()
        return self.list.name


class Spool:
    """Takes batches, each with the rows of every input by its name. A lone input has the name ''."""

    def __init__(self, job: Job) -> None:
        self.job, self.count = job, 0
        self.arrays: dict[str, ArrayFile] = {}
        self.files: Files | None = None
        self.table: Any = None
        self.restores_pixels: bool | None = None if may_take_pixels(job) else False

    def add(self, batch: Mapping[str, Any]) -> None:
        first = next(iter(batch.values()))
        if "" not in batch and all(is_scalar(column[0]) for column in batch.values()):
            self.add_to_table(batch)
        elif "" not in batch:
            for name, rows in batch.items():
                self.add_rows(name, as_numbers(rows, f"'{name}' of case {self.count}"))
        elif not isinstance(first, list | tuple):
            self.add_rows("", as_numbers(first, f"case {self.count}"))
        else:
            for number, case in enumerate(first, self.count):
                if is_image(case):
                    self.as_files().add(case)
                else:
                    self.add_rows("", as_numbers(case, f"case {number}")[None])
        self.count += len(first)

    def add_to_table(self, batch: Mapping[str, Any]) -> None:
        """As a table, so that the program matches the columns with the model's features."""
        if self.table is None:
            self.table = self.job.enter_context(
                open(self.job.path("data.csv"), "w", encoding="utf-8", newline="")
            )
            csv.writer(self.table).writerow(batch)
        columns = (column.tolist() if hasattr(column, "tolist") else column for column in batch.values())
        for row in zip(*columns, strict=True):
            csv.writer(self.table).writerow(np.asarray(cell).item() for cell in row)

    def add_rows(self, name: str, rows: Array) -> None:
        rows = self.restored(rows) if name == "" else rows
        if not self.files and name not in self.arrays:
            path = self.job.path(f"input{len(self.arrays)}.npy" if name else "data.npy")
            self.arrays[name] = ArrayFile(self.job.enter_context(open(path, "wb")), rows)
        array = self.arrays.get(name)
        if array and rows.dtype != array.dtype:
            raise TypeError(
                f"case {array.count} is {rows.dtype}, and earlier ones are {array.dtype}: give all one type"
            )
        if array and rows.shape[1:] == array.shape:
            array.add(rows)
        elif array and name:
            raise ValueError(
                f"'{name}' has the shape {array.shape}, but {rows.shape[1:]} in case {array.count}"
            )
        else:
            for case in rows:
                self.as_files().add(case)

    def restored(self, rows: Array) -> Array:
        """`normalize` is for pixels. The program refuses it for other values, which may have had it."""
        if self.restores_pixels is False:
            return rows
        pixels = as_pixels(rows)
        if self.restores_pixels is None:
            self.restores_pixels = pixels is not None and takes_pixels(self.job, pixels)
        elif pixels is None:
            raise ValueError(
                f"the data holds pixels from 0 to 1 at first, but other values after case {self.count}: give "
                "uint8 pixels, or normalize all the tensors yourself and leave 'normalize' out"
            )
        return pixels if pixels is not None and self.restores_pixels else rows

    def as_files(self) -> Files:
        self.files = self.files or Files(self.job)
        if earlier := self.arrays.pop("", None):
            for case in read_rows(earlier.finish()):
                self.files.add(case)
            os.remove(earlier.file.name)
        return self.files

    def finish(self) -> str:
        """Gives the path for `--data-dir`."""
        if self.files:
            return self.files.finish()
        if self.table:
            self.table.close()
            return str(self.table.name)
        if not self.arrays:
            raise ValueError("the data holds no cases. An iterator is empty once it has been read")
        if "" in self.arrays:
            return self.arrays[""].finish()
        with zipfile.ZipFile(self.job.path("data.npz"), "w") as archive:
            for name, array in self.arrays.items():
                archive.write(array.finish(), f"{name}.npy")
                os.remove(array.file.name)
        return self.job.path("data.npz")
