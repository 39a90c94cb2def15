"""Builds small ONNX graphs, and saves them with what ONNX Runtime makes of them."""

import copy
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

FOLDER = Path(__file__).resolve().parents[2] / "tests/fixtures/onnx"
MICROSOFT = "com.microsoft"
# Where the weights, their zero point and the input's zero point stand among an operator's inputs.
PRODUCTS = {
    **dict.fromkeys(["QLinearConv", "QLinearMatMul", "QGemm"], (3, 5, 2)),
    **dict.fromkeys(["ConvInteger", "MatMulInteger"], (1, 3, 2)),
}


class Graph:
    """A model with one input, named `input`. Its random numbers depend on its name alone."""

    def __init__(self, name: str, shape: list[int], dtype: Any = np.float32, opset: int = 17) -> None:
        self.name, self.opset = name, opset
        self.random = np.random.default_rng(zlib.crc32(name.encode()))
        self.sample = self.values(shape, dtype)
        self.declared_shape: list[int | str] = list(shape)
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def values(self, shape: list[int], dtype: Any = np.float32) -> np.ndarray:
        if np.issubdtype(dtype, np.floating):
            return self.random.normal(size=shape).astype(dtype)
        return self.random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def weights(self, *shape: int) -> np.ndarray:
        return self.values(list(shape)) * np.float32(1.5 / np.sqrt(np.prod(shape[1:])))

    def constant(self, value: Any) -> str:
        array = np.asarray(value, np.float32 if isinstance(value, float) else None)
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def many(self, count: int, operator: str, *inputs: Any, **attributes: Any) -> list[str]:
        """Adds a node with `count` outputs. An input is a tensor's name or a constant's value."""
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        outputs = [f"t{len(self.nodes)}" + "'" * index for index in range(count)]
        self.nodes.append(helper.make_node(operator, names, outputs, **attributes))
        return outputs

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        return self.many(1, operator, *inputs, **attributes)[0]

    def conv(self, source: str, inputs: int, outputs: int, size: int, **attributes: Any) -> str:
        weights = self.weights(outputs, inputs // attributes.get("group", 1), size, size)
        if "auto_pad" not in attributes:
            attributes.setdefault("pads", [size // 2] * 4)
        bias = self.values([outputs]) / 4
        return self.add("Conv", source, weights, bias, kernel_shape=[size, size], **attributes)

    def model(self) -> onnx.ModelProto:
        """The model, whose output is the last node's."""
        self.nodes[-1].output[0] = "output"
        element_type = helper.np_dtype_to_tensor_dtype(self.sample.dtype)
        source = helper.make_tensor_value_info("input", element_type, self.declared_shape)
        result = onnx.ValueInfoProto(name="output")
        graph = helper.make_graph(self.nodes, self.name, [source], [result], self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid(MICROSOFT, 1)]
        model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
        scores = infer(model, self.sample)[0]
        element_type = helper.np_dtype_to_tensor_dtype(scores.dtype)
        shape = [self.declared_shape[0] if self.declared_shape[0] == "N" else len(scores), *scores.shape[1:]]
        model.graph.output[0].CopyFrom(helper.make_tensor_value_info("output", element_type, shape))
        return model

    def save(self, **promises: Any) -> None:
        save(self.name, self.model(), self.sample, **promises)


def without_mixed_signs(model: onnx.ModelProto) -> onnx.ModelProto:
    """The same arithmetic with uint8 weights wherever the input is uint8.

    ONNX Runtime's products of uint8 and int8 saturate on CPUs that have AVX2 but no VNNI.
    """
    model = copy.deepcopy(model)
    signed = {each.name: each for each in model.graph.initializer if each.data_type == onnx.TensorProto.INT8}
    for node in (node for node in model.graph.node if node.op_type in PRODUCTS):
        *positions, input_zero = PRODUCTS[node.op_type]
        for position in positions:
            if node.input[position] in signed and node.input[input_zero] not in signed:
                shifted = numpy_helper.to_array(signed[node.input[position]]).astype(np.int16) + 128
                node.input[position] = name = f"{node.output[0]}.{position}"
                model.graph.initializer.append(numpy_helper.from_array(shifted.astype(np.uint8), name))
    return model


def infer(model: onnx.ModelProto, sample: np.ndarray) -> list[Any]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    # Each node then runs as the file has it.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(without_mixed_signs(model).SerializeToString(), options)
    return session.run(None, {session.get_inputs()[0].name: sample})


def save(name: str, model: onnx.ModelProto, sample: np.ndarray, **promises: Any) -> None:
    """Writes the model with its test case inside, as initializers that no node reads.

    The promises become metadata. `tolerance` is the largest difference that a quantized result may
    have, `integer` says that no operator is left in floats, `classes` lists the labels.
    """
    *labels, scores = infer(model, sample)
    if isinstance(scores, list):
        scores = np.array([[row[label] for label in promises["classes"]] for row in scores], np.float32)
    case = {"test.input": sample, "test.output": scores}
    if labels:
        case["test.labels"] = np.array([promises["classes"].index(each) for each in labels[0].ravel()])
        promises["classes"] = ",".join(map(str, promises["classes"]))
    model.graph.initializer.extend(numpy_helper.from_array(array, key) for key, array in case.items())
    helper.set_model_props(model, {f"test.{key}": str(value) for key, value in promises.items()})
    onnx.save(model, FOLDER / f"{name}.onnx")
