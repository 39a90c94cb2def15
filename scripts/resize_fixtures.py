#!/usr/bin/env python3
"""Write tests/fixtures/resize/: digests of what the real libraries make of generated pictures.

Usage: scripts/resize_fixtures.py [NAME...]
NAME is a resampler, or `tensors` for whole input tensors; the default is all of them. It needs
numpy and pillow, with opencv-python or tensorflow for their resamplers.
"""

import hashlib
import itertools
import json
import random
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from PIL import Image

FIXTURES = Path(__file__).resolve().parent.parent / "tests/fixtures/resize"
Resize = Callable[[np.ndarray, int, int], np.ndarray]

# The picture's width, height and channels, the input's width and height, and the crop.
Case = tuple[int, int, int, int, int, float | None]
CHOSEN: list[Case] = [
    (1, 1, 3, 5, 4, None),
    (37, 29, 3, 1, 1, None),
    (20, 20, 3, 20, 20, None),
    (32, 45, 3, 28, 28, 0.875),  # only cropped
    (20, 31, 1, 20, 17, None),
    (40, 36, 3, 20, 18, None),  # whole factors
    (40, 36, 1, 20, 18, None),
    (60, 72, 3, 20, 18, None),
    (98, 49, 1, 2, 1, None),
    (9, 10, 3, 27, 20, None),
    (3, 700, 3, 16, 16, 0.875),
    (700, 3, 1, 16, 16, 0.875),
    (5, 900, 3, 17, 19, None),
    (30, 50, 3, 31, 12, 0.9),  # black borders
    (50, 30, 1, 12, 32, 1.0),
    (200, 150, 3, 64, 64, 0.875),
]


def picture(width: int, height: int, channels: int) -> np.ndarray:
    """Noise with many black and white pixels. src/preprocess/resize/tests.rs makes the same."""
    mixed = np.arange(1, height * width * channels + 1, dtype=np.uint32) * np.uint32(2654435761)
    mixed = (mixed ^ (mixed >> 15)) * np.uint32(2246822519)
    return ((mixed >> 23).astype(np.int32) - 128).clip(0, 255).astype(np.uint8).reshape(height, width, -1)


def pillow(method: Image.Resampling) -> Resize:
    def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
        image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        return np.asarray(image.resize((width, height), method))

    return resize


def opencv(method: str) -> Resize:
    def resize(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
        import cv2

        return cv2.resize(pixels, (width, height), interpolation=getattr(cv2, method))

    return resize


def tensorflow(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    import tensorflow as tf

    return tf.image.resize(pixels, (height, width)).numpy()


def armnn(pixels: np.ndarray, width: int, height: int) -> np.ndarray:
    """Arm NN's test programs are no library, so this restates their arithmetic."""
    values = pixels.astype(np.float32)
    for axis, size in ((1, width), (0, height)):
        at = np.arange(size, dtype=np.float32) * (np.float32(values.shape[axis]) / np.float32(size))
        weight = (at - np.floor(at)).reshape(-1, *[1] * (2 - axis))
        first, second = (values.take(at.astype(int) + step, axis, mode="clip") for step in (0, 1))
        values = weight * second + (1 - weight) * first
    return values


RESAMPLERS: dict[str, Resize] = {
    "pillow-bilinear": pillow(Image.Resampling.BILINEAR),
    "pillow-bicubic": pillow(Image.Resampling.BICUBIC),
    "nearest": pillow(Image.Resampling.NEAREST),
    "opencv-linear": opencv("INTER_LINEAR"),
    "opencv-area": opencv("INTER_AREA"),
    "tf-bilinear": tensorflow,
    "armnn": armnn,
}


def fit(resize: Resize, pixels: np.ndarray, width: int, height: int, crop: float | None) -> np.ndarray:
    """Resize the whole picture, and let Pillow cut out the centre."""
    if crop is None:
        return resize(pixels, width, height)
    sides = pixels.shape[1::-1]
    across, down = (int(int(min(width, height) / crop) * side / min(sides)) for side in sides)
    resized = resize(pixels, across, down).reshape(down, across, -1)
    left, top = round((across - width) / 2), round((down - height) / 2)
    box = (left, top, left + width, top + height)
    return np.dstack([np.asarray(Image.fromarray(plane).crop(box)) for plane in np.moveaxis(resized, 2, 0)])


def digest(values: np.ndarray) -> str:
    return hashlib.sha256(values.tobytes()).hexdigest()[:12]


def resizes(resize: Resize, drawn: int = 30, largest: int = 48) -> Iterator[list]:
    draw = random.Random(1)
    cases = list(CHOSEN)
    for _ in range(drawn):
        a, b, c, d = (draw.randint(2, largest) for _ in range(4))
        cases.append((a * 2 - 1, b * 2, draw.choice([1, 3]), c, d, draw.choice([None, None, 0.875])))
    for case in cases:
        pixels = picture(*case[:3])
        yield [*case, digest(fit(resize, pixels, *case[3:]).astype("<f4"))]


def tensors() -> Iterator[list]:
    """Inputs of 12x10 from a 23x17 picture, through Pillow's colour conversion and NumPy."""
    normalizations: dict[str, tuple[list[float], list[float]]] = {
        "none": ([0], [1]),
        "unit": ([0], [255]),
        "signed": ([127.5], [127.5]),
        "imagenet": ([123.675, 116.28, 103.53], [58.395, 57.12, 57.375]),
    }
    kinds = {"float32": (1.0, 0), "uint8": (2 / 255, 127), "int8": (0.0078125, -3)}
    arrangements = [(3, "RGB", False, False), (3, "RGB", True, True), (1, "RGB", True, False)]
    arrangements.append((3, "L", False, False))
    for name, kind, (channels, mode, planar, bgr) in itertools.product(normalizations, kinds, arrangements):
        if (name, mode) == ("imagenet", "L"):
            continue
        image = Image.fromarray(picture(23, 17, channels).squeeze()).convert(mode)
        values = np.asarray(image.resize((12, 10), Image.Resampling.BILINEAR)).reshape(1, 10, 12, -1)
        (mean, std), (scale, zero_point) = normalizations[name], kinds[kind]
        if name == "none" and kind != "float32":
            values = (values.astype(int) + np.iinfo(kind).min).astype(kind)
        else:
            values = (values.astype(np.float32) - np.array(mean, np.float32)) / np.array(std, np.float32)
            if kind != "float32":
                steps = np.rint(values / np.float32(scale)) + zero_point
                values = steps.clip(np.iinfo(kind).min, np.iinfo(kind).max).astype(kind)
        values = values[..., ::-1] if bgr else values
        values = values.transpose(0, 3, 1, 2) if planar else values
        yield [channels, name, bgr, kind, values.shape, scale, zero_point, digest(values)]


def main() -> None:
    for name in sys.argv[1:] or [*RESAMPLERS, "tensors"]:
        rows = tensors() if name == "tensors" else resizes(RESAMPLERS[name])
        (FIXTURES / f"{name}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


if __name__ == "__main__":
    main()
