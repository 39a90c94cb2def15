"""What users write today: Pillow and LiteRT in a loop, on one thread.

    benchmark_peer.py MODEL DATA

It prints the seconds from loading the model to the last prediction.
"""

import sys
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter
from PIL import Image

CROP = 0.875
CIFAR_SIDE = 32


def pixels(data: Path, side: int) -> Iterator[np.ndarray]:
    """CIFAR-10's images, or a folder's, resized and cut to the centre."""
    if (data / "test_batch.bin").exists():
        rows = np.fromfile(data / "test_batch.bin", np.uint8).reshape(-1, 1 + 3 * CIFAR_SIDE**2)
        yield from rows[:, 1:].reshape(-1, 3, CIFAR_SIDE, CIFAR_SIDE).transpose(0, 2, 3, 1)
        return
    for path in sorted(data.iterdir()):
        image = Image.open(path).convert("RGB")
        width, height = (int(side / CROP) * length // min(image.size) for length in image.size)
        left, top = round((width - side) / 2), round((height - side) / 2)
        resized = image.resize((width, height), Image.Resampling.BILINEAR)
        yield np.asarray(resized.crop((left, top, left + side, top + side)))


def whole_run(model: Path, data: Path) -> list[int]:
    runtime = Interpreter(str(model), num_threads=1)
    runtime.allocate_tensors()
    source, scores = runtime.get_input_details()[0], runtime.get_output_details()[0]
    predictions = []
    for image in pixels(data, source["shape"][1]):
        values = image if source["dtype"] == np.uint8 else (image ^ 0x80).view(np.int8)
        runtime.set_tensor(source["index"], values[None])
        runtime.invoke()
        predictions.append(int(runtime.get_tensor(scores["index"]).argmax()))
    return predictions


if __name__ == "__main__":
    start = time.perf_counter()
    whole_run(Path(sys.argv[1]), Path(sys.argv[2]))
    print(time.perf_counter() - start)
