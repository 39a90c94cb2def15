"""Writes variants of the digit models, whose operators are all unchanged, and chains of one operator."""

from pathlib import Path

import flatbuffers
import numpy as np
import onnx
from ai_edge_litert import schema_py_generated as schema


def write(name, change):
    model = schema.ModelT.InitFromPackedBuf(Path("testdata/digits-int8.tflite").read_bytes(), 0)
    change(model, model.subgraphs[0])
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    Path(name).write_bytes(builder.Output())


def plan(distance):
    """An offline memory plan that puts the dense layer's result this far behind its input."""

    def change(model, graph):
        dense, offsets = graph.operators[4], np.full(len(graph.tensors), -1)
        offsets[[dense.inputs[0], dense.outputs[0]]] = 0, distance
        buffer, entry = schema.BufferT(), schema.MetadataT()
        buffer.data = np.array([1, 0, len(offsets), *offsets], "<i4").view("u1")
        entry.name, entry.buffer = "OfflineMemoryAllocation", len(model.buffers)
        model.buffers.append(buffer)
        model.metadata = [entry]

    return change


def add_logits(_, graph):
    graph.outputs = [*graph.outputs, graph.operators[4].outputs[0]]


def strip_names(model, graph):
    model.signatureDefs = None
    for tensor in graph.tensors:
        tensor.name = ""


write("overlap.tflite", plan(0))
write("apart.tflite", plan(4096))
write("heads.tflite", add_logits)
write("nameless.tflite", strip_names)
heads = onnx.load("testdata/digits.onnx")
heads.graph.node.append(onnx.helper.make_node("Tanh", ["dense"], ["extra"]))
heads.graph.output.append(onnx.helper.make_tensor_value_info("extra", onnx.TensorProto.FLOAT, None))
onnx.save(heads, "heads.onnx")

for depth in 3, 12:
    ports = [
        [onnx.helper.make_tensor_value_info(f"t{at}", onnx.TensorProto.FLOAT, [1, 64])] for at in (0, depth)
    ]
    nodes = [onnx.helper.make_node("Neg", [f"t{at}"], [f"t{at + 1}"]) for at in range(depth)]
    graph = onnx.helper.make_graph(nodes, "chain", *ports)
    chain = onnx.helper.make_model(graph, opset_imports=heads.opset_import, ir_version=heads.ir_version)
    onnx.save(chain, f"chain-{depth}.onnx")
