"""Reads and rewrites the little of an ONNX file that a worker must know before it has a session.

The `onnx` package is seldom on a board. The numbers are those of the fields in onnx.proto.
"""

from __future__ import annotations

from typing import Any, Iterator, Sequence

GRAPH = 7
NODE, INITIALIZER, INPUT = 1, 5, 11
# From a port to its shape, and from there to each size.
SHAPE, SIZE = (2, 1, 2), 1
VALUE, SYMBOL = 1, 2


def read_number(data: memoryview, at: int) -> tuple[int, int]:
    number = shift = 0
    while True:
        number, shift, at = number | (data[at] & 127) << shift, shift + 7, at + 1
        if data[at - 1] < 128:
            return number, at


def fields(data: memoryview) -> Iterator[tuple[int, Any, memoryview]]:
    """Each field's number, its value as a number or as bytes, and its whole encoding."""
    at = 0
    while at < len(data):
        start = at
        value: Any
        try:
            tag, at = read_number(data, at)
            if tag & 7 == 0:
                value, at = read_number(data, at)
            else:
                length, at = read_number(data, at) if tag & 7 == 2 else ({1: 8, 5: 4}[tag & 7], at)
                value, at = data[at : at + length], at + length
        except LookupError:
            raise ValueError("the file is damaged: download or export it again") from None
        yield tag >> 3, value, data[start:at]


def find(data: memoryview, *path: int) -> list[Any]:
    values = [value for number, value, _ in fields(data) if number == path[0]]
    return [found for value in values for found in find(value, *path[1:])] if path[1:] else values


def text(data: memoryview, field: int) -> str:
    return b"".join(find(data, field)).decode(errors="replace")


def encoded_number(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + encoded_number(number >> 7)


def encoded(field: int, content: bytes) -> bytes:
    return encoded_number(field << 3 | 2) + encoded_number(len(content)) + content


def replaced(data: memoryview, path: Sequence[int], content: bytes) -> bytes:
    if not path:
        return content
    others = b"".join(whole for number, _, whole in fields(data) if number != path[0])
    return others + encoded(path[0], replaced(memoryview(b"".join(find(data, path[0]))), path[1:], content))


def inputs(model: memoryview) -> dict[str, list[int | str]]:
    """The sizes of each input that a caller gives. An open size is its name, which may be empty."""

    def size(data: memoryview) -> int | str:
        return next((value for value in find(data, VALUE) if 0 < value < 1 << 63), text(data, SYMBOL))

    constants = {text(tensor, 8) for tensor in find(model, GRAPH, INITIALIZER)}
    ports = {text(port, 1): port for port in find(model, GRAPH, INPUT)}
    return {
        name: list(map(size, find(port, *SHAPE, SIZE)))
        for name, port in ports.items()
        if name not in constants
    }


def with_input_shapes(model: memoryview, shapes: dict[str, list[int]]) -> bytes:
    def field(number: int, value: Any, whole: memoryview) -> bytes | memoryview:
        if number != INPUT or text(value, 1) not in shapes:
            return whole
        sizes = (encoded(SIZE, bytes([VALUE << 3]) + encoded_number(size)) for size in shapes[text(value, 1)])
        return encoded(INPUT, replaced(value, SHAPE, b"".join(sizes)))

    graph = b"".join(field(*parts) for part in find(model, GRAPH) for parts in fields(part))
    return replaced(model, [GRAPH], graph)


def class_count(model: memoryview, output: str) -> int | None:
    """Of the ZipMap that computes `output`."""
    for node in find(model, GRAPH, NODE):
        if text(node, 4) == "ZipMap" and text(node, 2) == output:
            labels, numbers = find(node, 5, 9), find(node, 5, 8)
            # Numbers may be packed, and each then ends in its one byte below 128.
            return len(labels) + sum(1 if isinstance(n, int) else sum(b < 128 for b in n) for n in numbers)
    return None
