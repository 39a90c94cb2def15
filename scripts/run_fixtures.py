#!/usr/bin/env python3
"""Write the tiny ONNX models in tests/fixtures/run, whose scores a test can dictate."""

from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

FOLDER = Path(__file__).resolve().parent.parent / "tests/fixtures/run"
node = helper.make_node


def tensor(name: str, shape: list[int | str], kind: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(name, kind, shape)


def save(
    name: str,
    nodes: list[onnx.NodeProto],
    source: onnx.ValueInfoProto,
    outputs: list[onnx.ValueInfoProto],
    **constants: np.ndarray,
) -> None:
    weights = [numpy_helper.from_array(value, key) for key, value in constants.items()]
    graph = helper.make_graph(nodes, name, [source], outputs, weights)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    onnx.save(model, FOLDER / f"{name}.onnx")


def table_models() -> None:
    """Each takes rows of three values."""
    rows, scores = tensor("x", ["n", 3]), tensor("scores", ["n", 3])
    echo = node("Relu", ["x"], ["scores"])
    save("echo", [echo], rows, [scores])
    save("echo-batch-3", [echo], tensor("x", [3, 3]), [tensor("scores", [3, 3])])
    save("log", [node("Log", ["x"], ["scores"])], rows, [scores])
    mixing = [node("ReduceMax", ["x"], ["peak"], axes=[0]), node("Div", ["x", "peak"], ["scores"])]
    save("mixes-rows", mixing, rows, [scores])
    lowest = [node("Neg", ["x"], ["minus"]), node("ArgMax", ["minus"], ["label"], axis=1, keepdims=0)]
    label = tensor("label", ["n"], TensorProto.INT64)
    save("labels-the-lowest", [echo, *lowest], rows, [label, scores])
    save("label-only", lowest, rows, [label])
    save("regressor", [node("ReduceMax", ["x"], ["y"], axes=[1])], rows, [tensor("y", ["n", 1])])
    save("map", [node("Relu", ["x"], ["y"])], tensor("x", [1, 2, 3]), [tensor("y", [1, 2, 3])])
    save(
        "echo-int8",
        [node("QuantizeLinear", ["x", "scale", "zero"], ["scores"])],
        rows,
        [tensor("scores", ["n", 3], TensorProto.INT8)],
        scale=np.array(0.25, np.float32),
        zero=np.array(-100, np.int8),
    )


def armnn_models() -> None:
    """Stand-ins with the file and tensor names that Arm NN's test programs expect."""
    # The scores are the first ten pixels.
    save(
        "mnist_onnx",
        [node("Flatten", ["Input3"], ["row"]), node("Gather", ["row", "ten"], ["Plus214_Output_0"], axis=1)],
        tensor("Input3", [1, 1, 28, 28]),
        [tensor("Plus214_Output_0", [1, 10])],
        ten=np.arange(10),
    )
    # Red is a dog, green a cat and blue a shark.
    classes = np.zeros((3, 282), np.float32)
    classes[[0, 1, 2], [208, 281, 2]] = 1
    output = "mobilenetv20_output_flatten0_reshape0"
    colour = node("ReduceMean", ["data"], ["colour"], axes=[2, 3], keepdims=0)
    save(
        "mobilenetv2-1.0",
        [colour, node("MatMul", ["colour", "classes"], [output])],
        tensor("data", [1, 3, 4, 4]),
        [tensor(output, [1, 282])],
        classes=classes,
    )


if __name__ == "__main__":
    FOLDER.mkdir(parents=True, exist_ok=True)
    table_models()
    armnn_models()
