"""The runtimes that benchmark.py measures boardcheck against, each on one thread."""

import statistics
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import onnxruntime
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from PIL import Image

CROP = 0.875
CIFAR_SIDE = 32

Call = Callable[[], object]


def interpreter(model: Path, resolver: OpResolverType = OpResolverType.AUTO) -> Interpreter:
    """LiteRT, by default with XNNPACK."""
    runtime = Interpreter(str(model), num_threads=1, experimental_op_resolver_type=resolver)
    runtime.allocate_tensors()
    return runtime


def noise(shape: list[int], element_type: type) -> np.ndarray:
    values = np.random.default_rng(0).integers(0, 256, shape)
    return (values / 255 if np.issubdtype(element_type, np.floating) else values).astype(element_type)


def litert(model: Path, reference: bool) -> Call:
    runtime = interpreter(model, OpResolverType.BUILTIN_REF if reference else OpResolverType.AUTO)
    source = runtime.get_input_details()[0]
    runtime.set_tensor(source["index"], noise(list(source["shape"]), source["dtype"]))
    return runtime.invoke


def onnx_runtime(model: Path) -> Call:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(str(model), options)
    source = session.get_inputs()[0]
    shape = [size if isinstance(size, int) else 1 for size in source.shape]
    name = source.type.removeprefix("tensor(").removesuffix(")")
    feed = {source.name: noise(shape, np.dtype("float32" if name == "float" else name).type)}
    return lambda: session.run(None, feed)


def seconds(call: Call) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def median_ms(call: Call) -> float:
    """One round, of as many calls as `boardcheck bench` would make."""
    calls = min(max(int(0.1 / seconds(call)), 1), 200)
    return 1e3 * statistics.median(seconds(call) for _ in range(calls))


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
    """What users write today: Pillow and XNNPACK in a loop."""
    runtime = interpreter(model)
    source, scores = runtime.get_input_details()[0], runtime.get_output_details()[0]
    predictions = []
    for image in pixels(data, source["shape"][1]):
        values = image if source["dtype"] == np.uint8 else (image ^ 0x80).view(np.int8)
        runtime.set_tensor(source["index"], values[None])
        runtime.invoke()
        predictions.append(int(runtime.get_tensor(scores["index"]).argmax()))
    return predictions
