"""Models that leave a choice or must be refused, for the tests of messages. They hold no test case."""

import onnx
import onnx.parser
from graph import FOLDER

HEADER = '<ir_version: 9, opset_import: ["": 17, "com.example": 1]> model '
MODELS = {
    "unsupported": """(float[1, 4] x) => (float[1, 4] y) {
        a = com.example.Relu(x)  b = Relu(a)  c = Det(b)  d = Det(c)  y = MaxUnpool(d)
    }""",
    "two_inputs": "(float[1, 4] left, float[1, 4] right) => (float[1, 4] y) { y = Add(left, right) }",
    "two_heads": """(float[N, 4] x) => (float[N, 4] logits, float[N, 4] negated, float[N, 4] odd) {
        logits = Identity(x)  negated = Neg(x)  odd = com.example.Odd(x)
    }""",
    "open_size": """(float[N, 3, height, width] x) => (float[N, 3] y) {
        y = ReduceMean<axes = [2, 3], keepdims = 0>(x)
    }""",
    "one_case_only": """(float[N, 4] x) => (float[1, 4] y) <int64[2] shape = {1, 4}> {
        y = Reshape(x, shape)
    }""",
    "text_input": "(string[1, 4] x) => (float[1, 4] y) { y = Cast<to = 1>(x) }",
    "bytes": """(uint8[1, 4] x) => (int8[1, 4] y)
        <float x_scale = {0.5}, uint8 x_zero = {3}, float y_scale = {0.25}, int8 y_zero = {-7}> {
        real = DequantizeLinear(x, x_scale, x_zero)
        quantized = QuantizeLinear(real, y_scale, y_zero)
        y = Flatten(quantized)
    }""",
    "huge": """(float[1, 4] x) => (float[1, 4] y) <int64[2] shape = {100000, 100000}> {
        zeros = ConstantOfShape(shape)  y = Add(x, zeros)
    }""",
}


def write() -> None:
    (FOLDER / "interfaces").mkdir()
    for name, text in MODELS.items():
        onnx.save(onnx.parser.parse_model(HEADER + text), FOLDER / "interfaces" / f"{name}.onnx")
