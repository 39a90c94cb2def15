"""Whole TFLite classifiers in the forms that converters write, and ones that must be refused."""

import io
import struct
import zipfile
from collections.abc import Callable
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from tflite_graph import Graph, reference_tensors, serialize

Fixture = tuple[bytes, dict[str, np.ndarray]]


def classifier(outside: str, inside: str) -> Graph:
    """Gives three scores for each 6 x 6 colour image of a batch of open size."""
    g = Graph(outside, [1], [2, 6, 6, 3])
    source = g.graph.tensors[g.input]
    source.shape, source.shapeSignature = [1, 6, 6, 3], [-1, 6, 6, 3]
    g.dtype, g.is_float = inside, inside == "float32"

    def layer(name: str, inputs: list[int], scale: float, options: Any = None) -> int:
        output = g.apply(name, inputs, None if g.is_float else (scale, -128 * (name == "SOFTMAX")), options)
        g.graph.tensors[output].name = name.lower()
        return output

    def weights(x: int, shape: list[int], axis: int) -> list[int]:
        scales = np.linspace(0.002, 0.003, shape[axis], dtype="float32")
        zeros = [0] * shape[axis]
        kernel = g.constant(g.values(shape, "int8").clip(-127), (scales, zeros), axis)
        bias = g.values([shape[axis]])
        if g.is_float:
            return [x, kernel, g.constant(bias)]
        return [x, kernel, g.constant(bias.astype("int32"), (scales * g.scale(x), zeros))]

    x = g.input if outside == inside else layer("QUANTIZE", [g.input], 0.04)
    x = layer("CONV_2D", weights(x, [4, 3, 3, 3], 0), 0.06, schema.Conv2DOptionsT(0, 2, 2))
    x = layer(
        "DEPTHWISE_CONV_2D", weights(x, [1, 3, 3, 4], 3), 0.03, schema.DepthwiseConv2DOptionsT(0, 1, 1, 1)
    )
    x = layer("MEAN", [x, g.integers([1, 2])], 0.01, schema.ReducerOptionsT())
    x = layer("FULLY_CONNECTED", weights(x, [3, 4], 0), 0.01, schema.FullyConnectedOptionsT())
    x = layer("SOFTMAX", [x], 1 / 256, schema.SoftmaxOptionsT(1))
    if outside == "uint8":
        x = g.apply("QUANTIZE", [x], (1 / 256, 0), dtype=outside)
    elif outside != inside:
        x = g.apply("DEQUANTIZE", [x], dtype=outside)
    g.expose(x, "scores")
    g.graph.tensors[x].shape = [1, 3]
    return g


def recorded(g: Graph) -> Fixture:
    model = serialize(g.model)
    return model, reference_tensors(model, g.data, layers=True)


def old_bias_axis() -> Fixture:
    """Older converters gave biases the weights' channel axis, and set one operator code only."""
    g = classifier("int8", "int8")
    _, tensors = recorded(g)
    for tensor in g.graph.tensors:
        if tensor.type == schema.TensorType.INT32 and tensor.quantization:
            tensor.quantization.quantizedDimension = 3
    for code in g.model.operatorCodes:
        code.builtinCode = 0
    return serialize(g.model), tensors


def dynamic_range() -> Fixture:
    """The expected values are those of the same model with its weights widened to float."""
    g = classifier("float32", "float32")
    model = serialize(g.model)
    for tensor in g.graph.tensors:
        if tensor.quantization:
            buffer, shape = g.model.buffers[tensor.buffer], [1] * len(tensor.shape)
            shape[tensor.quantization.quantizedDimension] = -1
            scales = np.array(tensor.quantization.scale, "float32").reshape(shape)
            buffer.data = (buffer.data.view("int8").reshape(tensor.shape) * scales).ravel().view("uint8")
            tensor.type, tensor.quantization = schema.TensorType.FLOAT32, None
    return model, recorded(g)[1]


def outside_buffers() -> Fixture:
    """The weights follow the flatbuffer."""
    g = classifier("int8", "int8")
    start, tail = 4096, b""
    for buffer in g.model.buffers[1:]:
        buffer.offset, buffer.size = start + len(tail), buffer.data.size
        tail, buffer.data = tail + buffer.data.tobytes().ljust(128, b"\0"), None
    model = serialize(g.model).ljust(start, b"\0") + tail
    return model, reference_tensors(model, g.data, layers=True)


def unaligned_zero_points() -> Fixture:
    """Every list of zero points starts four bytes past a multiple of eight."""
    g = classifier("int8", "int8")
    model = bytearray(serialize(g.model))
    graph = schema.Model.GetRootAs(bytes(model)).Subgraphs(0)
    for index in range(graph.TensorsLength()):
        if quantization := graph.Tensors(index).Quantization():
            field = quantization._tab.Pos + quantization._tab.Offset(10)
            model += bytes(-len(model) % 8)
            struct.pack_into("<I", model, field, len(model) - field)
            model += (
                struct.pack("<I", quantization.ZeroPointLength()) + quantization.ZeroPointAsNumpy().tobytes()
            )
    return bytes(model), reference_tensors(bytes(model), g.data, layers=True)


def metadata_flatbuffer() -> bytes:
    """TFLite Support's metadata, with a normalization and the name of a labels file."""
    builder = flatbuffers.Builder()

    def table(offsets: dict[int, int], kinds: dict[int, int] | None = None) -> int:
        builder.StartObject(8)
        for field, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(field, offset, 0)
        for field, kind in (kinds or {}).items():
            builder.PrependUint8Slot(field, kind, 0)
        return int(builder.EndObject())

    def single(offset: int) -> int:
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())

    mean, deviation = (builder.CreateNumpyVector(np.array(v, "float32")) for v in ([120, 110, 100], [64]))
    source = table({4: single(table({1: table({0: mean, 1: deviation})}, {0: 1}))})
    scores = table({6: single(table({0: builder.CreateString("labels.txt")}, {2: 2}))})
    builder.Finish(table({3: single(table({2: single(source), 3: single(scores)}))}), b"M001")
    return bytes(builder.Output())


def with_metadata() -> Fixture:
    g = classifier("float32", "int8")
    g.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(g.model.buffers))]
    g.model.buffers.append(schema.BufferT(np.frombuffer(metadata_flatbuffer(), "uint8")))
    model, tensors = recorded(g)
    file = io.BytesIO(model)
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), "\ufeffoak\r\nsilver birch\r\nrobinia\r\n")
    return file.getvalue(), tensors


def ending_in_arg_max() -> Fixture:
    g = classifier("int8", "int8")
    options = schema.ArgMaxOptionsT(schema.TensorType.INT32)
    g.expose(g.apply("ARG_MAX", [g.graph.outputs.pop(), g.integers(-1)], None, options, "int32"), "label")
    return recorded(g)


def refused(dtype: str, *operators: str) -> Fixture:
    g = Graph(dtype, [1], [1, 6, 6, 3])
    x = g.input
    for operator in operators:
        x = g.apply(operator, [x], g.quantization())
    g.expose(x, "scores")
    return serialize(g.model), {}


MODELS: dict[str, Callable[[], Fixture]] = {
    "exact/mixed_uint8": lambda: recorded(classifier("uint8", "int8")),
    "exact/metadata": with_metadata,
    "exact/old_bias_axis": old_bias_axis,
    "exact/dynamic_range_float32": dynamic_range,
    "exact/outside_buffers": outside_buffers,
    "exact/unaligned_zero_points": unaligned_zero_points,
    "arg_max": ending_in_arg_max,
    "unsupported": lambda: refused("int8", "SVDF", "RELU", "SVDF", "FlexErf", "STABLEHLO_CBRT", "ELU"),
    "int16": lambda: refused("int16", "RELU"),
    "edge_tpu": lambda: refused("uint8", "edgetpu-custom-op"),
    "ethos_u": lambda: refused("int8", "ethos-u"),
}
