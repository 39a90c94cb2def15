"""Operators that move, pick or resample values."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from scripts.check_onnx.cases import Case, Values, floats, grid

LAST = np.iinfo(np.int64).max
COORDINATES = [None, "asymmetric", "align_corners", "pytorch_half_pixel", "half_pixel_symmetric"]
NEAREST = [None, "round_prefer_ceil", "floor", "ceil"]


def movement() -> Iterator[Case]:
    v = Values("movement")
    x = v.normal(2, 4, 6, 3)
    yield from grid("Flatten", x, versions=(9, 21), axis=[None, 0, 2, 4, -1])
    yield from grid("Transpose", x, perm=[None, [0, 2, 3, 1], [3, 1, 0, 2]])
    for shape in [0, -1], [4, 0, 0, -1], [-1], [2, 2, 2, 18]:
        yield from grid("Reshape", v.normal(4, 4, 3, 3), shape, allowzero=[None, 1])
    yield from grid("Squeeze", v.normal(1, 3, 1, 2), versions=(7, 11, 13), axes=[None, [0], [-2, 0]])
    yield from grid("Squeeze", v.normal(1, 3, 1, 2), [-2])
    yield from grid("Unsqueeze", x, versions=(7, 11), axes=[[0], [5, 1], [-1, -3]])
    yield from grid("Unsqueeze", x, [-1, 0])
    yield from grid("Shape", x, start=[None, 1, -2, -9], end=[None, -1, 9])
    yield from grid("Size", x)
    yield from grid("Concat", x, x * 2, versions=(7, 13), axis=[0, 1, -1])
    yield from grid("Split", x, versions=(7, 11), outputs=2, axis=[None, 1, -2], split=[None, [1, 3]])
    yield from grid("Split", v.normal(7, 5), outputs=3, axis=[None, 1], num_outputs=[3])
    yield from grid("Split", x, [1, 0, 5], outputs=3, axis=[2])
    yield from grid("Slice", x, versions=(9,), starts=[[1, -3]], ends=[[99, -1]], axes=[None, [2, 1]])
    for start, end in (0, LAST), (-1, -LAST), (4, 1), (1, 5), (-99, 99), (99, -99), (-2, 0), (3, 3), (5, -7):
        for step in 1, 2, -1, -2, 7:
            yield from grid("Slice", x, [start], [end], [-2], [step])
    yield from grid("Slice", x, *(np.array(each, np.int32) for each in ([0, 1], [2, 4])))
    for shape in [3, 1, 4], [1], [2, 2, 1]:
        yield from grid("Expand", v.normal(2, 1), shape)
    yield from grid("Tile", v.normal(2, 1, 3), [2, 3, 1])
    modes = [None, "reflect", "edge", "wrap"]
    yield from grid(
        "Pad", x, versions=(7,), mode=modes[:3], pads=[[0, 1, 2, 0, 1, 3, 0, 2]], value=[None, 2.0]
    )
    for data in x, v.any(np.uint8, 2, 4, 6, 3):
        yield from grid("Pad", data, [0, 1, 2, 0, 1, 3, 0, 2], np.array(3, data.dtype), mode=modes)
        yield from grid("Pad", data, [1, 2, 0, 1], None, [-1, 1], mode=modes)
        yield from grid("Pad", data, [0, 1, -2, 0, 0, -1, 1, 0], mode=modes[:3])
    yield from grid("DepthToSpace", v.normal(2, 8, 2, 3), versions=(7, 13), blocksize=[2], mode=[None, "CRD"])
    yield from grid("SpaceToDepth", v.normal(2, 3, 4, 6), blocksize=[2])
    for k in None, 1, -2, 9:
        yield from grid("Trilu", x, k, upper=[None, 0])
    yield from grid("EyeLike", v.normal(3, 4), k=[None, 1, -1], dtype=[None, TensorProto.INT64])
    yield from grid("ConstantOfShape", [2, 3], value=[None, numpy_helper.from_array(np.array([7]))])
    for bounds in (0, 7, 2), (5, -4, -3), (0.5, 2.0, 0.4), (3, 3, 1):
        yield from grid("Range", *bounds)
    yield from grid("Crop", x, versions=(7,), border=[[1, 2, 0, 1]], scale=[None, [2, 2]])


def indices() -> Iterator[Case]:
    v = Values("indices")
    depth: float
    x = v.normal(4, 5, 4)
    for shape in [], [3], [2, 3]:
        for dtype in np.int32, np.int64:
            yield from grid("Gather", x, v.integers(-4, 3, *shape, dtype=dtype), axis=[None, 1, -1])
    yield from grid("GatherElements", x, v.integers(-4, 3, 3, 2, 4), axis=[None, 1, -1])
    for depth in 1, 2:
        yield from grid("GatherND", x, v.integers(-4, 3, 4, 2, depth), batch_dims=[None, 1])
    reductions = [None, "add", "mul", "max", "min"]
    distinct = np.array([[[0, 1], [-1, 2]], [[2, 3], [1, 0]]])
    yield from grid(
        "ScatterElements", x, distinct, v.normal(2, 2, 2), axis=[None, 1, -1], reduction=reductions
    )
    yield from grid("Scatter", x, distinct % 4, v.normal(2, 2, 2), versions=(9,), axis=[None, 1])
    yield from grid("ScatterND", x, [[0, 1], [-1, 2]], v.normal(2, 4), reduction=reductions)
    for hot, depth in (np.array([[0, -1, 4], [2, 7, -9]]), 5), (floats(0, 2, 3), 5.0):
        yield from grid("OneHot", hot, depth, floats(-1, 3), versions=(11,), axis=[None, 0, 1, -2])
    for data in x, x.round(), v.integers(-3, 3, 4, 5, 4):
        yield from grid("TopK", data, [3], outputs=2, axis=[None, 1], largest=[None, 0])
        for operator in "ArgMax", "ArgMin":
            choices: dict[str, Any] = {
                "axis": [None, -1],
                "keepdims": [None, 0],
                "select_last_index": [None, 1],
            }
            yield from grid(operator, data if data.dtype != np.int64 else data.astype(np.int32), **choices)
    yield from grid("TopK", x, versions=(9,), outputs=2, k=[2], axis=[None, 0])
    yield from grid("Hardmax", x.round(), versions=(11, 13), axis=[None, 0, 1, -1])
    for axis in 0, -1:
        yield from grid("CumSum", x, np.int32(axis), exclusive=[None, 1], reverse=[None, 1])
    yield from grid("Compress", x, [True, False, True], axis=[None, 1])
    yield from grid("NonZero", x.round())
    yield from grid("ReverseSequence", x, [4, 1, 3, 2], batch_axis=[0], time_axis=[1])


def resampling() -> Iterator[Case]:
    v = Values("resampling")
    x = v.normal(1, 2, 5, 6)
    for scales in floats(1, 1, 2, 3), floats(1, 1, 1.7, 2.5), floats(1, 1, 0.6, 0.5), floats(1, 1, 0.2, 1.5):
        modes = [None, "nearest", "linear"]
        yield from grid("Resize", x, scales, versions=(10,), mode=modes)
        if scales.min() >= 1:
            yield from grid("Upsample", x, scales, versions=(9,), mode=modes)
            yield from grid("Upsample", x, versions=(7,), mode=modes, scales=[scales.tolist()])
        old = [*COORDINATES[:4], "tf_half_pixel_for_nn"]
        yield from grid("Resize", x, floats(), scales, versions=(11,), coordinate_transformation_mode=old)
    targets: list[tuple[Any, Any]] = [(floats(1, 1, *each), None) for each in ((2, 2), (1.7, 0.6), (0.45, 1))]
    targets += [(None, [1, 2, *each]) for each in ((10, 9), (3, 4), (1, 1), (5, 14))]
    for scales, sizes in targets:
        inputs = x, None, scales, sizes
        common: dict[str, Any] = {"coordinate_transformation_mode": COORDINATES, "at_most": 20}
        yield from grid("Resize", *inputs, nearest_mode=NEAREST, **common)
        yield from grid("Resize", *inputs, mode=["linear"], antialias=[None, 1], **common)
        cubic: dict[str, Any] = {"cubic_coeff_a": [None, -0.5], "exclude_outside": [None, 1]}
        yield from grid("Resize", *inputs, mode=["cubic"], **cubic, **common)
        yield from grid("Resize", v.any(np.uint8, 1, 2, 5, 6), *inputs[1:], mode=[None, "linear"])
    policies = [None, "not_larger", "not_smaller"]
    choices: dict[str, Any] = {"mode": [None, "linear"], "axes": [[2, 3], [3, 2]]}
    yield from grid("Resize", x, None, None, [8, 4], keep_aspect_ratio_policy=policies, **choices)
    region = floats(0, 0, 0.2, -0.1, 1, 1, 0.9, 1.3)
    crop: dict[str, Any] = {"coordinate_transformation_mode": ["tf_crop_and_resize"]}
    modes = [None, "linear", "cubic"]
    yield from grid(
        "Resize", x, region, None, [1, 2, 4, 7], mode=modes, extrapolation_value=[None, 9.0], **crop
    )
    yield from grid("Resize", v.normal(1, 4, 5, 3), None, floats(1, 2, 1.5, 1), mode=[None, "linear"])
    yield from grid("Resize", v.normal(1, 2, 3, 4, 5), None, floats(1, 1, 2, 1.5, 0.6), mode=[None, "linear"])
    yield from grid(
        "GridSample",
        x,
        v.uniform(-1.4, 1.4, 1, 3, 4, 2),
        versions=(16, 20),
        mode=[None, "nearest", "bicubic", "cubic"],
        padding_mode=[None, "border", "reflection"],
        align_corners=[None, 1],
    )


def cases() -> Iterator[Case]:
    for group in movement, indices, resampling:
        yield from group()
