"""The worker's side of the protocol in docs/worker-protocol.md, for runtimes with a Python API.

A worker subclasses `Model` and calls `serve`. It needs NumPy, and Python 3.8 or later. Boards
often have only the core of Python's library, so workers import nothing else from it.
"""

from __future__ import annotations

import os
import time
from typing import Any, BinaryIO, Callable, NoReturn, Sequence

REQUESTS, REPLIES = 3, 4


class Unusable(Exception):
    """What no other model would cure, such as a wrong option or a device that does not start."""


def setting(name: str) -> str:
    """How advice names one of boardcheck's options: as a flag, or as a key while a suite runs."""
    return f"'{name}'" if "BOARDCHECK_KEYS" in os.environ else f"--{name}"


class Request:
    """A model to load, with the settings that came before it."""

    def __init__(
        self,
        path: str = "",
        threads: int = 1,
        batch: int = 1,
        input_shape: list[int] | None = None,
        input_name: str = "",
        options: dict[str, str] | None = None,
    ) -> None:
        self.path, self.threads, self.batch, self.options = path, threads, batch, options or {}
        self.input_shape, self.input_name = input_shape, input_name
        # By an input's name, where the caller knows them all.
        self.shapes: dict[str, list[int]] = {}
        # For a compiled model: the role, type, sizes and name of each input and output of its source.
        self.source: list[list[str]] = []
        # Call it before a compilation, which then has more time than an inference.
        self.compiling: Callable[[], object] = lambda: None

    def settle(self, name: str, declared: Sequence[int | None], only_input: bool) -> list[int]:
        """The shape for an input whose open sizes are None."""
        if None in declared and name in self.shapes:
            return self.shapes[name]
        if self.input_shape is not None and (only_input or name == self.input_name):
            return self.input_shape
        shape = [size for size in declared[1:] if size is not None]
        if len(shape) < len(declared[1:]):
            written = ", ".join("?" if size is None else str(size) for size in declared)
            raise ValueError(
                f"the input '{name}' has the shape [{written}], which leaves sizes open: "
                f"give them all with {setting('input-shape')}"
            )
        return [self.batch if size is None else size for size in declared[:1]] + shape


class Port:
    """An input or an output. A scale of 0 means that it is not quantized. Text has the dtype `object`."""

    def __init__(
        self, name: str, dtype: Any, shape: Sequence[int], scale: float = 0.0, zero_point: int = 0
    ) -> None:
        self.name, self.dtype, self.shape, self.scale, self.zero_point = name, dtype, shape, scale, zero_point


class Model:
    """A loaded model. `infer` is the only method that a subclass must have."""

    inputs: Sequence[Port] = ()
    outputs: Sequence[Port] = ()
    # The kind of each operator that the delegate or provider took, and of each that it left.
    delegated: Sequence[str] = ()
    fallback: Sequence[str] = ()
    # In place of those, for a runtime that rewrites an ONNX graph: each node's side, kind and name.
    nodes: Sequence[tuple[bool, str, str]] = ()
    # Of what lies below the runtime, such as a `plugin` or a `driver`.
    versions: dict[str, str] | None = None
    library: str | None = None
    arena_bytes: int | None = None
    stateful = False
    notes: Sequence[str] = ()
    has_profiler = False

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        """An array for each output, and the nanoseconds that the runtime took."""
        raise NotImplementedError

    def profile(self, inputs: list[Any], count: int) -> dict[tuple[str, str], list[int]]:
        """By each node's kind and name, its nanoseconds in each of `count` inferences."""
        raise NotImplementedError

    def reset(self) -> None:
        """Forgets the state that inferences left behind."""

    def zeros(self) -> list[Any]:
        import numpy

        return [numpy.full(port.shape, "" if is_text(port) else 0, port.dtype) for port in self.inputs]

    def warm_up(self) -> None:
        """Many accelerators compile in the first inference, whose time is thus no latency."""
        try:
            self.infer(self.zeros())
        except RuntimeError:
            # If it was not for the zeros, the next inference fails too, and is reported as such.
            pass


def is_text(port: Port) -> bool:
    return bool(port.dtype == object)  # noqa: E721


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """What the runtime's `call` returns, and the nanoseconds that it took."""
    start = time.perf_counter_ns()
    try:
        result = call(*arguments)
    except (ValueError, IndexError, OverflowError, MemoryError) as error:
        # These are what bindings make of C++'s exceptions.
        raise RuntimeError(str(error) or type(error).__name__) from error
    return result, time.perf_counter_ns() - start


def own_peak_memory_kb() -> int:
    """This process's peak, or 0 if it is unknown. getrusage would count the parent's too."""
    try:
        with open("/proc/self/status", "rb") as status:
            return next((int(text.split()[1]) for text in status if text.startswith(b"VmHWM:")), 0)
    except OSError:
        return 0


def refuse(reason: str) -> NoReturn:
    """Ends a worker that cannot start, for example because its runtime is missing."""
    os.write(REPLIES, line("error", reason))
    os._exit(1)


def line(*words: object) -> bytes:
    return os.fsencode(" ".join(" ".join(map(str, words)).splitlines()) + "\n")


def describe(model: Model) -> bytes:
    import numpy

    lines = []
    for role, ports in (("input", model.inputs), ("output", model.outputs)):
        for port in ports:
            shape = ",".join(map(str, port.shape)) or "-"
            dtype = "string" if is_text(port) else numpy.dtype(port.dtype).name
            lines.append(line(role, dtype, shape, float(port.scale), int(port.zero_point), port.name))
    lines += [line("delegated", operator) for operator in model.delegated]
    lines += [line("fallback", operator) for operator in model.fallback]
    lines += [line("node", "delegated" if taken else "fallback", *node) for taken, *node in model.nodes]
    lines += [line("version", *part) for part in (model.versions or {}).items()]
    lines += [line("note", note) for note in model.notes]
    if model.library:
        lines.append(line("library", model.library))
    if model.arena_bytes:
        lines.append(line("arena", model.arena_bytes))
    if model.has_profiler:
        lines.append(line("profiler"))
    if model.stateful:
        lines.append(line("stateful"))
    return b"".join(lines) + line("ready")


def unpacked(model: Model, data: bytes) -> list[Any]:
    import numpy

    inputs, offset = [], 0
    for port in model.inputs:
        count = 1
        for size in port.shape:
            count *= size
        if is_text(port):
            texts = []
            for _ in range(count):
                start = offset + 4
                offset = start + int.from_bytes(data[offset:start], "little")
                texts.append(data[start:offset].decode())
            inputs.append(numpy.array(texts, object).reshape(port.shape))
            continue
        array = numpy.frombuffer(data, port.dtype, count, offset).reshape(port.shape)
        # An input that follows one of another type may lie at an odd address.
        inputs.append(array if array.flags.aligned else array.copy())
        offset += array.nbytes
    return inputs


def profile(model: Model, count: int, data: bytes) -> bytes:
    nodes = model.profile(unpacked(model, data), count).items()
    return b"".join(line("time", ",".join(map(str, times)), *node) for node, times in nodes) + line(
        "profiled"
    )


def infer(model: Model, data: bytes) -> bytes:
    outputs, nanoseconds = model.infer(unpacked(model, data))
    result = b"".join(output.tobytes() for output in outputs)
    return line("result", nanoseconds, len(result)) + result


def failure(error: Exception, is_loading: bool) -> bytes:
    """A runtime fails with a RuntimeError or a class of its own, and refuses with a ValueError too."""
    text, kind = str(error).strip(), type(error)
    if isinstance(error, Unusable):
        return line("unusable", text)
    is_foreign = kind.__module__.partition(".")[0] not in ("builtins", "numpy")
    if is_foreign or isinstance(error, RuntimeError) or is_loading and isinstance(error, ValueError):
        return line("error", text or kind.__name__)
    import traceback

    traceback.print_exc(limit=-3)
    return line("unusable", f"the worker's own code failed, not the runtime ({kind.__name__}: {text})")


def note_setting(request: Request, word: str, rest: str) -> None:
    if word == "threads":
        request.threads = int(rest)
    elif word == "batch":
        request.batch = int(rest)
    elif word == "shape":
        sizes, _, request.input_name = rest.partition(" ")
        request.input_shape = [int(size) for size in sizes.split(",")]
    elif word == "option":
        key, _, value = rest.partition("=")
        request.options[key] = value
    elif word == "source":
        request.source.append(rest.split(" ", 3))


def answer(
    requests: BinaryIO,
    replies: BinaryIO,
    load: Callable[[Request], Model],
    peak_memory_kb: Callable[[], int] = own_peak_memory_kb,
) -> None:
    def compiling() -> None:
        replies.write(line("compiling", os.getpid()))
        replies.flush()

    request, model = Request(), Model()
    for text in requests:
        word, _, rest = os.fsdecode(text[:-1]).partition(" ")
        try:
            if word == "infer":
                reply = infer(model, requests.read(int(rest)))
            elif word == "sync":
                reply = line("sync", rest)
            elif word == "memory":
                reply = line("memory", peak_memory_kb())
            elif word == "load":
                # The last model lets go of its device first.
                asked, request, model = request, Request(), Model()
                asked.path, asked.compiling = rest, compiling
                model = load(asked)
                reply = describe(model)
            elif word == "profile":
                count, length = map(int, rest.split())
                reply = profile(model, count, requests.read(length))
            elif word == "reset":
                model.reset()
                reply = line("ready")
            else:
                note_setting(request, word, rest)
                continue
        except Exception as error:
            reply = failure(error, word == "load")
        replies.write(reply)
        # One follows every other request.
        if word == "sync":
            replies.flush()


def serve(
    name: str,
    version: str,
    load: Callable[[Request], Model],
    peak_memory_kb: Callable[[], int] = own_peak_memory_kb,
) -> None:
    """Answers boardcheck until it has no more to ask. `name` is one word.

    If the model runs in another process, give a `peak_memory_kb` that returns its peak, or 0.
    """
    with open(REQUESTS, "rb", buffering=1 << 16) as requests, open(REPLIES, "wb") as replies:
        replies.write(line("hello", 2, name, version))
        replies.flush()
        answer(requests, replies, load, peak_memory_kb)
