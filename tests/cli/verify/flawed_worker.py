"""LiteRT's reference kernels or ONNX Runtime, with the flaws that the options name."""

import itertools
import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, sys.argv[1])

import litert_worker  # noqa: E402
import onnxruntime_worker  # noqa: E402
from ai_edge_litert import interpreter  # noqa: E402
from boardcheck_worker import serve  # noqa: E402

ALL_CALLS = itertools.count(1)


def load(request):
    flaws, request.options = request.options, {}
    if request.path.endswith(".onnx"):
        model, kinds = onnxruntime_worker.OnnxModel("", request), []
    else:
        model = litert_worker.LiteRtModel(interpreter, "reference", request)
        kinds = [node.operator for node in litert_worker.nodes_of(model.interpreter)]
    if flaws.get("needs-company") in kinds and len(kinds) < int(flaws.get("of", 2)):
        raise ValueError("too few operators")
    if set(flaws.get("refuses", "nothing").split(",")) <= set(kinds):
        raise ValueError("no such kernel")
    if "tilt" in flaws:
        depth = Path(request.path).read_bytes().count(b"Neg")
        tilt = (1 + float(flaws["tilt"]) * (-1.0) ** np.arange(64, dtype="f4")) ** depth
    honest, history = model.infer, []

    def infer(inputs):
        outputs, time = honest(inputs)
        call = next(ALL_CALLS)
        history.append(outputs)
        if "tilt" in flaws:
            return [outputs[0] * tilt], time
        if "late" in flaws:
            return history[-2:][0], time
        if "always-fails" in flaws or call == int(flaws.get("fails-at", 0)):
            raise RuntimeError("the device is busy")
        if "last-head" in flaws and len(outputs) > 1:
            return [*outputs[:-1], outputs[-1] * 0], time
        is_worn = call > int(flaws.get("wears-at", call))
        if [flaws.get("wrong-alone")] == kinds:
            return [~output for output in outputs], time
        if flaws.get("wrong") in kinds or call == int(flaws.get("slips-at", 0)) or is_worn:
            return [~output for output in outputs], time
        return outputs, time

    model.infer = infer
    return model


serve("flawed", "1", load)
