#!/usr/bin/env python3
"""Train the digit classifier in testdata/ and write its models, images and validation file.

Usage: scripts/train_digits.py    (needs tensorflow, onnx, pillow and scikit-learn)
"""

import shutil
from pathlib import Path

import keras
import numpy as np
import onnx
import tensorflow as tf
from onnx import helper, numpy_helper
from PIL import Image
from sklearn.datasets import load_digits

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
NAMES = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
SIDE = 8
HELD_OUT_PER_CLASS = 20


def unit(pixels: np.ndarray) -> np.ndarray:
    return pixels[..., None].astype(np.float32) / np.float32(255)


def train(pixels: np.ndarray, labels: np.ndarray) -> keras.Model:
    keras.utils.set_random_seed(1)
    model = keras.Sequential(
        [
            keras.Input((SIDE, SIDE, 1), name="image"),
            keras.layers.Conv2D(8, 3, padding="same", activation="relu", name="conv1"),
            keras.layers.Conv2D(16, 3, padding="same", activation="relu", name="conv2"),
            keras.layers.MaxPooling2D(name="pool"),
            keras.layers.Flatten(name="flatten"),
            keras.layers.Dense(len(NAMES), activation="softmax", name="dense"),
        ]
    )
    model.compile(keras.optimizers.Adam(0.005), "sparse_categorical_crossentropy")
    model.fit(unit(pixels), labels, batch_size=64, epochs=12, verbose=0)
    return model


def to_tflite(weights: list[np.ndarray], calibration: np.ndarray | None) -> bytes:
    """The float model, or the int8 one when there are calibration images."""

    # Plain operators on a fixed batch keep shape arithmetic out, so that old runtimes load the file.
    @tf.function(input_signature=[tf.TensorSpec((1, SIDE, SIDE, 1), name="image")])
    def classify(image: tf.Tensor) -> tf.Tensor:
        values = image
        for name, kernel, bias in (("conv1", *weights[0:2]), ("conv2", *weights[2:4])):
            with tf.name_scope(name):
                values = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(values, kernel, 1, "SAME"), bias))
        values = tf.reshape(tf.nn.max_pool2d(values, 2, 2, "VALID", name="pool"), (1, -1), name="flatten")
        with tf.name_scope("dense"):
            values = tf.nn.bias_add(tf.matmul(values, weights[4]), weights[5])
        return tf.nn.softmax(values)

    converter = tf.lite.TFLiteConverter.from_concrete_functions([classify.get_concrete_function()])
    if calibration is not None:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([image[None]] for image in unit(calibration))
        converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
        converter.inference_input_type = converter.inference_output_type = tf.int8
        # Arm NN 20.08 takes one scale for a dense layer's weights.
        converter._experimental_disable_per_channel_quantization_for_dense_layers = True
    return converter.convert()


def to_onnx(weights: list[np.ndarray]) -> onnx.ModelProto:
    """The same network with channels first and a symbolic batch."""
    conv1, bias1, conv2, bias2, dense, bias3 = weights
    planar_dense = dense.reshape(SIDE // 2, SIDE // 2, -1, len(NAMES)).transpose(2, 0, 1, 3)
    constants = {
        "conv1.weight": conv1.transpose(3, 2, 0, 1),
        "conv1.bias": bias1,
        "conv2.weight": conv2.transpose(3, 2, 0, 1),
        "conv2.bias": bias2,
        "dense.weight": planar_dense.reshape(dense.shape),
        "dense.bias": bias3,
    }

    def node(kind: str, inputs: list[str], name: str, **attributes: list[int]) -> onnx.NodeProto:
        made = helper.make_node(kind, inputs, [name], name)
        made.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        return made

    nodes = [
        node("Conv", ["image", "conv1.weight", "conv1.bias"], "conv1", pads=[1] * 4),
        node("Relu", ["conv1"], "relu1"),
        node("Conv", ["relu1", "conv2.weight", "conv2.bias"], "conv2", pads=[1] * 4),
        node("Relu", ["conv2"], "relu2"),
        node("MaxPool", ["relu2"], "pool", kernel_shape=[2, 2], strides=[2, 2]),
        node("Flatten", ["pool"], "flatten"),
        node("Gemm", ["flatten", "dense.weight", "dense.bias"], "dense"),
        node("Softmax", ["dense"], "scores"),
    ]
    graph = helper.make_graph(
        nodes,
        "digits",
        [helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, ["batch", 1, SIDE, SIDE])],
        [helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, ["batch", len(NAMES)])],
        [numpy_helper.from_array(values, name) for name, values in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)
    onnx.checker.check_model(model, full_check=True)
    return model


def reference_predictions(int8_model: bytes, pixels: np.ndarray) -> list[int]:
    resolver = tf.lite.experimental.OpResolverType.BUILTIN_REF
    runtime = tf.lite.Interpreter(model_content=int8_model, experimental_op_resolver_type=resolver)
    runtime.allocate_tensors()
    source, scores = runtime.get_input_details()[0], runtime.get_output_details()[0]
    predictions = []
    for image in pixels:
        runtime.set_tensor(source["index"], (image ^ 0x80).view(np.int8)[None, ..., None])
        runtime.invoke()
        predictions.append(int(runtime.get_tensor(scores["index"]).argmax()))
    return predictions


def main() -> None:
    digits = load_digits()
    pixels, labels = np.rint(digits.images * 255 / 16).astype(np.uint8), digits.target
    # By class and then by number, which is the order of the sorted paths.
    held_out = np.concatenate([np.flatnonzero(labels == digit)[-HELD_OUT_PER_CLASS:] for digit in range(10)])
    training = np.setdiff1d(np.arange(len(labels)), held_out)
    weights = train(pixels[training], labels[training]).get_weights()

    int8_model = to_tflite(weights, pixels[training[:300]])
    (TESTDATA / "digits-int8.tflite").write_bytes(int8_model)
    (TESTDATA / "digits-float.tflite").write_bytes(to_tflite(weights, None))
    onnx.save(to_onnx(weights), TESTDATA / "digits.onnx")

    shutil.rmtree(TESTDATA / "digits", ignore_errors=True)
    for number in held_out:
        folder = TESTDATA / "digits" / str(labels[number])
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[number]).save(folder / f"{number:04}.png")
    predictions = reference_predictions(int8_model, pixels[held_out])
    (TESTDATA / "digits-names.txt").write_text("".join(f"{name}\n" for name in NAMES))
    (TESTDATA / "digits-validation.txt").write_text("".join(f"{digit}\n" for digit in predictions))
    print(f"int8: {np.sum(predictions == labels[held_out])} of {len(held_out)} correct")


if __name__ == "__main__":
    main()
