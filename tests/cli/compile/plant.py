"""Turns each maximum pooling of a model into an average, and then runs the importer that it is given."""

import os
import sys
from pathlib import Path

importer, model = sys.argv[1], Path(sys.argv[2])
if model.suffix == ".onnx":
    import onnx

    graph = onnx.load(model)
    for node in graph.graph.node:
        node.op_type = node.op_type.replace("MaxPool", "AveragePool")
    onnx.save(graph, model)
else:
    import flatbuffers
    from ai_edge_litert import schema_py_generated as schema

    graph = schema.ModelT.InitFromPackedBuf(model.read_bytes(), 0)
    for code in graph.operatorCodes:
        if code.deprecatedBuiltinCode == schema.BuiltinOperator.MAX_POOL_2D:
            code.builtinCode = code.deprecatedBuiltinCode = schema.BuiltinOperator.AVERAGE_POOL_2D
    builder = flatbuffers.Builder()
    builder.Finish(graph.Pack(builder), b"TFL3")
    model.write_bytes(builder.Output())
os.execvp(importer, sys.argv[1:])
