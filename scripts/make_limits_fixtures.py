"""Writes tests/fixtures/limits: small files that ask for more than docs/limits.md allows."""

import gzip
import io
import zipfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from ai_edge_litert import schema_py_generated as schema
from onnx import NodeProto, TensorProto, helper, numpy_helper
from tflite_graph import Graph, serialize
from tflite_models import metadata_flatbuffer

FOLDER = Path(__file__).parent.parent / "tests/fixtures/limits"
# So many floats take 400 MiB: one such tensor is within the limits, and three are not.
WIDE = 100 << 20
PARTS = [f"part{index}" for index in range(6)]


def onnx_model(nodes: list[NodeProto], shape: Sequence[int], constants: Sequence[TensorProto] = ()) -> bytes:
    x = helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)
    y = helper.make_tensor_value_info("y", TensorProto.FLOAT, None)
    graph = helper.make_graph(nodes, "g", [x], [y], constants)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    return bytes(model.SerializeToString())


def onnx_relu(shape: Sequence[int]) -> bytes:
    return onnx_model([helper.make_node("Relu", ["x"], ["y"])], shape)


def onnx_sum(nodes: list[NodeProto], constants: list[TensorProto]) -> bytes:
    """Adds all of PARTS to the input at once."""
    total = helper.make_node("Sum", ["x", *PARTS], ["total"])
    mean = helper.make_node("ReduceMean", ["total"], ["y"], axes=[2], keepdims=0)
    return onnx_model([*nodes, total, mean], [1, 2, WIDE // 2], constants)


def onnx_many_tensors() -> bytes:
    """Each part is needed both before and after all the others are computed."""
    names = ["x", *PARTS]
    return onnx_sum([helper.make_node("Sin", [a], [b]) for a, b in zip(names, PARTS, strict=False)], [])


def onnx_many_constants() -> bytes:
    shape = numpy_helper.from_array(np.array([2, WIDE // 2]), "shape")
    zero = numpy_helper.from_array(np.zeros(1, "float32"))
    nodes = [helper.make_node("ConstantOfShape", ["shape"], [part], value=zero) for part in PARTS]
    return onnx_sum(nodes, [shape])


def onnx_shared_weights() -> bytes:
    """Every part is read from the same place in weights.data."""
    parts = [TensorProto(name=part, data_type=TensorProto.FLOAT, dims=[2, WIDE // 2]) for part in PARTS]
    for part in parts:
        part.data_location = TensorProto.EXTERNAL
        part.external_data.add(key="location", value="weights.data")
    return onnx_sum([], parts)


def tflite_chain(shape: Sequence[int], length: int) -> Graph:
    g = Graph("float32", [1], [1])
    g.graph.tensors[g.input].shape = list(shape)
    for _ in range(length):
        g.apply("TANH", [len(g.graph.tensors) - 1])
    return g


def tflite_model(g: Graph) -> bytes:
    g.expose(len(g.graph.tensors) - 1, "y")
    return serialize(g.model)


def tflite_many_tensors() -> bytes:
    g = tflite_chain([1, WIDE], len(PARTS))
    for part in range(len(PARTS)):
        g.apply("ADD", [len(g.graph.tensors) - 1, part], options=schema.AddOptionsT())
    return tflite_model(g)


def tflite_many_operators() -> bytes:
    """Each result of an operator counts."""
    g = tflite_chain([1, 3], 1)
    g.graph.operators[0].outputs *= (1 << 14) + 1
    return tflite_model(g)


def tflite_labels_bomb() -> bytes:
    g = tflite_chain([1, 3], 1)
    g.model.metadata = [schema.MetadataT("TFLITE_METADATA", len(g.model.buffers))]
    g.model.buffers.append(schema.BufferT(np.frombuffer(metadata_flatbuffer(), "uint8")))
    file = io.BytesIO(tflite_model(g))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo("labels.txt"), b"a" * (33 << 20), zipfile.ZIP_DEFLATED)
    return file.getvalue()


def main() -> None:
    FOLDER.mkdir(exist_ok=True)
    files = {
        "large-tensor.onnx": onnx_relu([1, 1 << 28]),
        "large-tensor.tflite": tflite_model(tflite_chain([1, 1 << 28], 1)),
        "many-axes.onnx": onnx_relu([1] * 8 + [3]),
        "wide.onnx": onnx_relu([1, 1024]),
        "many-axes.tflite": tflite_model(tflite_chain([1] * 8 + [3], 1)),
        "many-classes.onnx": onnx_relu([1, (1 << 20) + 1]),
        "many-classes.tflite": tflite_model(tflite_chain([1, (1 << 20) + 1], 1)),
        "many-tensors.onnx": onnx_many_tensors(),
        "many-tensors.tflite": tflite_many_tensors(),
        "many-constants.onnx": onnx_many_constants(),
        "shared-weights.onnx": onnx_shared_weights(),
        "labels-bomb.tflite.gz": gzip.compress(tflite_labels_bomb(), mtime=0),
        "many-operators.tflite.gz": gzip.compress(tflite_many_operators(), mtime=0),
    }
    for name, content in files.items():
        (FOLDER / name).write_bytes(content)


if __name__ == "__main__":
    main()
