#!/usr/bin/env python3
"""Sets `boardcheck recover` beside NNCF, and prints the table of docs/recover.md.

    benchmark_recover.py BOARDCHECK FLOAT QUANTIZED --search DATA LABELS --judge DATA LABELS [-- FLAGS]

Both get the search's cases. Each result is judged on the other cases, by ONNX Runtime or LiteRT.
FLAGS are the preprocessing. --nncf names a Python with nncf and onnxruntime, for ONNX models.
Needs GNU time.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
from gnu_time import cost

MAX_DROP = 0.02


def timed(*words: object, may_fail_checks: bool = False) -> list[str]:
    """A command's CPU seconds and peak memory in MB."""
    # With these variables, NNCF and ONNX Runtime report no usage.
    spent = cost(*words, may_fail_checks=may_fail_checks, NNCF_CI="1", ORT_DISABLE_TELEMETRY="1")
    return [f"{figure:.0f}" for figure in spent]


def with_nncf(model: str, inputs: str, record: str, output: str) -> None:
    import nncf
    import onnx
    import onnxruntime

    float_model = onnx.load(model)
    name = float_model.graph.input[0].name
    labels = [case["label"] for case in json.loads(Path(record).read_text())["cases"]]
    cases = nncf.Dataset(list(zip(np.load(inputs), labels, strict=True)), lambda case: {name: case[0][None]})

    def accuracy(tried: onnx.ModelProto, some: Any) -> float:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1
        session = onnxruntime.InferenceSession(tried.SerializeToString(), options)
        return float(np.mean([session.run(None, {name: x[None]})[0].argmax() == y for x, y in some]))

    quantized = nncf.quantize_with_accuracy_control(float_model, cases, cases, accuracy, max_drop=MAX_DROP)
    onnx.save(quantized, output)


def main() -> None:
    if sys.argv[1:2] == ["--as-nncf"]:
        return with_nncf(*sys.argv[2:])
    end = sys.argv.index("--") if "--" in sys.argv else len(sys.argv)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("boardcheck", "float", "quantized"):
        parser.add_argument(name, type=Path)
    for name in ("--search", "--judge"):
        parser.add_argument(name, nargs=2, required=True, metavar=("DATA", "LABELS"))
    parser.add_argument("--nncf", metavar="PYTHON")
    parser.add_argument("--allow", default="ranges,float")
    options, flags = parser.parse_args(sys.argv[1:end]), sys.argv[end + 1 :]
    program, ending = options.boardcheck.resolve(), options.float.suffix
    search, judge = (["-d", data, "-l", labels, *flags] for data, labels in (options.search, options.judge))

    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        record, inputs, fixed = folder / "record.json", folder / "inputs.npy", folder / f"fixed{ending}"

        def row(name: str, model: Path, costs: list[str]) -> None:
            runtime = "onnxruntime" if ending == ".onnx" else "litert"
            timed(program, "run", model, *judge, "--compute", runtime, "--json", record, may_fail_checks=True)
            cases = json.loads(record.read_text())["cases"]
            accuracy = np.mean([case["top5"][0]["class"] == case["label"] for case in cases])
            work = json.loads(subprocess.check_output([program, "inspect", model, "--json"]))["workload"]
            share = work["integer_multiply_accumulates"] / work["multiply_accumulates"]
            print(f"| {name} | {accuracy:.1%} | {share:.0%} | {' | '.join(costs)} |", flush=True)

        print(f"| {options.float.name} | Top-1 | In integers | CPU (s) | Memory (MB) |\n{'|---' * 5}|")
        row("Float", options.float, ["", ""])
        row("Quantized", options.quantized, ["", ""])
        limits = ["--max-drop", MAX_DROP, "--allow", options.allow, "--jobs", 1, "--output", fixed]
        costs = timed(
            program, "recover", options.float, options.quantized, *search, *limits, may_fail_checks=True
        )
        row("`recover`", fixed, costs)
        if options.nncf:
            timed(program, "run", options.float, *search, "--save-inputs", inputs, "--json", record)
            row(
                "NNCF",
                fixed,
                timed(options.nncf, __file__, "--as-nncf", options.float, inputs, record, fixed),
            )


if __name__ == "__main__":
    main()
