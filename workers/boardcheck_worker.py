"""The worker's side of the protocol in docs/worker-protocol.md, for runtimes with a Python API.

A worker subclasses `Model` and calls `serve`. It needs NumPy, and Python 3.8 or later.
"""

from __future__ import annotations

import os
import time
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Callable, NoReturn, Sequence

REQUESTS, REPLIES = 3, 4


@dataclass
class Request:
    """A model to load, with the settings that came before it."""

    path: str = ""
    threads: int = 1
    batch: int = 1
    input_shape: list[int] | None = None
    input_name: str = ""
    options: dict[str, str] = field(default_factory=dict)

    def settle(self, name: str, declared: Sequence[int | None], only_input: bool) -> list[int]:
        """The shape for an input whose open sizes are None."""
        if self.input_shape is not None and (only_input or name == self.input_name):
            return self.input_shape
        shape = [size for size in declared[1:] if size is not None]
        if len(shape) < len(declared[1:]):
            written = ", ".join("?" if size is None else str(size) for size in declared)
            raise ValueError(
                f"the input '{name}' has the shape [{written}], which leaves sizes open: "
                "give them all with --input-shape"
            )
        return [self.batch if size is None else size for size in declared[:1]] + shape


@dataclass
class Port:
    """An input or an output. A scale of 0 means that it is not quantized."""

    name: str
    dtype: Any
    shape: Sequence[int]
    scale: float = 0.0
    zero_point: int = 0


class Model:
    """A loaded model. `infer` is the only method that a subclass must have."""

    inputs: Sequence[Port] = ()
    outputs: Sequence[Port] = ()
    # The kind of each operator that the delegate or provider took, and of each that it left.
    delegated: Sequence[str] = ()
    fallback: Sequence[str] = ()
    library: str | None = None
    arena_bytes: int | None = None
    stateful = False
    notes: Sequence[str] = ()

    def infer(self, inputs: list[Any]) -> tuple[list[Any], int]:
        """An array for each output, and the nanoseconds that the runtime took."""
        raise NotImplementedError

    def reset(self) -> None:
        """Forgets the state that inferences left behind."""

    def zeros(self) -> list[Any]:
        import numpy

        return [numpy.zeros(port.shape, port.dtype) for port in self.inputs]


def timed(call: Callable[..., Any], *arguments: Any) -> tuple[Any, int]:
    """What `call` returns, and the nanoseconds that it took."""
    start = time.perf_counter_ns()
    result = call(*arguments)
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
            dtype = numpy.dtype(port.dtype).name
            lines.append(line(role, dtype, shape, float(port.scale), int(port.zero_point), port.name))
    lines += [line("delegated", operator) for operator in model.delegated]
    lines += [line("fallback", operator) for operator in model.fallback]
    lines += [line("note", note) for note in model.notes]
    if model.library:
        lines.append(line("library", model.library))
    if model.arena_bytes:
        lines.append(line("arena", model.arena_bytes))
    if model.stateful:
        lines.append(line("stateful"))
    return b"".join(lines) + line("ready")


def infer(model: Model, data: bytes) -> bytes:
    import numpy

    inputs, offset = [], 0
    for port in model.inputs:
        count = 1
        for size in port.shape:
            count *= size
        array = numpy.frombuffer(data, port.dtype, count, offset).reshape(port.shape)
        # An input that follows one of another type may lie at an odd address.
        inputs.append(array if array.flags.aligned else array.copy())
        offset += array.nbytes
    outputs, nanoseconds = model.infer(inputs)
    result = b"".join(output.tobytes() for output in outputs)
    return line("result", nanoseconds, len(result)) + result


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


def answer(
    requests: BinaryIO,
    replies: BinaryIO,
    load: Callable[[Request], Model],
    peak_memory_kb: Callable[[], int] = own_peak_memory_kb,
) -> None:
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
                asked.path = rest
                model = load(asked)
                reply = describe(model)
            elif word == "reset":
                model.reset()
                reply = line("ready")
            else:
                note_setting(request, word, rest)
                continue
        except Exception as error:
            reply = line("error", str(error).strip() or type(error).__name__)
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
