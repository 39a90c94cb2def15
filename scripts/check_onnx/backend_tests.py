"""ONNX's own node tests, as the `onnx` package defines them."""

import warnings
from collections.abc import Iterator
from typing import Any

import onnx
from onnx import numpy_helper
from onnx.backend.test.case import node

from scripts.check_onnx.cases import Case


def plain(value: Any) -> Any:
    return numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def cases() -> Iterator[Case]:
    with warnings.catch_warnings(action="ignore"):
        tests = node.collect_testcases(None)
    for test in tests:
        assert test.model and test.data_sets
        nodes = test.model.graph.node
        inputs, expected = ([plain(each) for each in values] for values in test.data_sets[0])
        yield Case(
            test.name,
            nodes[0].op_type if len(nodes) == 1 else "several",
            test.model,
            inputs,
            expected,
            test.rtol,
        )
