"""A test case for one operator, and the models that put it to the engine."""

import itertools
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import helper, numpy_helper

ML, MICROSOFT = "ai.onnx.ml", "com.microsoft"
# ONNX Runtime writes to the standard error stream about each model that it rejects.
onnxruntime.set_default_logger_severity(4)


@dataclass
class Case:
    """A model, a value for each of its inputs, and what each of its outputs must then be."""

    name: str
    operator: str
    model: onnx.ModelProto
    inputs: list[Any]
    expected: list[Any]
    # Relative to each float, where the source of the case states one.
    tolerance: float = 0

    def forms(self) -> Iterator[tuple[str, onnx.ModelProto]]:
        """The engine has other code for constants, so the case runs with none, one and all inputs fed."""
        count = len(self.inputs)
        for fed in sorted({0, min(1, count), count}):
            yield f"{fed} of {count} inputs fed", self.with_fed(fed)

    def with_fed(self, fed: int) -> onnx.ModelProto:
        """The model with its other inputs as constants. Values to feed are stored as `test.NAME`."""
        model = onnx.ModelProto()
        model.CopyFrom(self.model)
        graph = model.graph
        pairs = list(zip(list(graph.input), self.inputs, strict=True))
        del graph.input[:]
        pairs.append((onnx.ValueInfoProto(name="spare input"), np.zeros(1, np.float32)))
        for position, (info, value) in enumerate(pairs):
            if not isinstance(value, np.ndarray | np.generic):
                graph.input.append(info)
                continue
            tensor = numpy_helper.from_array(np.asarray(value), info.name)
            if (position < fed and value.size) or (position == len(pairs) - 1 and not graph.input):
                graph.input.append(helper.make_tensor_value_info(info.name, tensor.data_type, value.shape))
                tensor.name = f"test.{info.name}"
            graph.initializer.append(tensor)
        return model


class Values:
    """Seeded inputs."""

    def __init__(self, seed: str) -> None:
        self.random = np.random.default_rng(zlib.crc32(seed.encode()))

    def normal(self, *shape: int, scale: float = 1, dtype: Any = np.float32) -> np.ndarray:
        return np.asarray(self.random.normal(0, scale, shape), dtype)

    def uniform(self, low: float, high: float, *shape: int) -> np.ndarray:
        return np.asarray(self.random.uniform(low, high, shape), np.float32)

    def integers(self, low: int, high: int, *shape: int, dtype: Any = np.int64) -> np.ndarray:
        return np.asarray(self.random.integers(low, high, shape, endpoint=True), dtype)

    def any(self, dtype: Any, *shape: int) -> np.ndarray:
        """Values from the whole range of an integer type."""
        return self.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, *shape, dtype=dtype)


def floats(*values: float) -> np.ndarray:
    return np.array(values, np.float32)


def as_array(value: Any) -> np.ndarray:
    return np.asarray(value, np.float32 if isinstance(value, float) else None)


def opsets(version: int, ml_version: int = 3) -> list[onnx.OperatorSetIdProto]:
    return [helper.make_opsetid(*each) for each in (("", version), (ML, ml_version), (MICROSOFT, 1))]


def from_runtime(name: str, operator: str, model: onnx.ModelProto, inputs: list[Any]) -> Case:
    """The case in which ONNX Runtime, with each node run as the file has it, says what is right."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, enable_fallback=0)
    feeds = {info.name: value for info, value in zip(model.graph.input, inputs, strict=True)}
    return Case(name, operator, model, inputs, session.run(None, feeds))


def grid(
    operator: str,
    *inputs: Any,
    versions: tuple[int, ...] = (21,),
    outputs: int = 1,
    at_most: int = 60,
    **attributes: list[Any],
) -> list[Case]:
    """A case for each version and each choice of attributes that ONNX Runtime takes, or a sample of them.

    `operator` may start with a domain. An input or a choice that is None is left out.
    """
    domain, _, op_type = operator.rpartition(".")
    given = {f"x{at}": as_array(value) for at, value in enumerate(inputs) if value is not None}
    names = [f"x{at}" if value is not None else "" for at, value in enumerate(inputs)]
    infos = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(value.dtype), value.shape)
        for name, value in given.items()
    ]
    results = [onnx.ValueInfoProto(name=f"y{at}") for at in range(outputs)]
    types = ", ".join(f"{value.dtype}{list(value.shape)}" for value in given.values())
    choices = list(itertools.product(versions, *attributes.values()))
    cases: list[Case] = []
    for index in Values(operator + types).random.permutation(len(choices))[:at_most]:
        version, *values = choices[index]
        chosen = dict(zip(attributes, values, strict=True))
        node = helper.make_node(op_type, names, [each.name for each in results], domain=domain, **chosen)
        graph = helper.make_graph([node], op_type, infos, results)
        imports = opsets(21, version) if domain == ML else opsets(version)
        model = helper.make_model(graph, opset_imports=imports, ir_version=10)
        varied = {key: value for key, value in chosen.items() if len(attributes[key]) > 1}
        name = f"{op_type}-{version}({types}) {varied}"
        try:
            cases.append(from_runtime(name, op_type, model, list(given.values())))
        except Exception as error:  # Its errors have no base class of their own.
            rejection = error
    if not cases:
        raise ValueError(f"ONNX Runtime takes no case of {operator}({types}): {rejection}")
    return cases


def parsed(operator: str, text: str, *inputs: Any, version: int = 21) -> list[Case]:
    """A case of several nodes, in ONNX's text form. The functions that it calls follow the graph."""
    header = f'<ir_version: 10, opset_import: ["": {version}, "{ML}": 3, "{MICROSOFT}": 1, "local": 1]>'
    model = onnx.parser.parse_model(header + text)
    return [from_runtime(model.graph.name, operator, model, [as_array(each) for each in inputs])]
