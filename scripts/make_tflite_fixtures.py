#!/usr/bin/env python3
"""Writes tests/fixtures/tflite: small models, each with the outputs of LiteRT's reference kernels.

Needs ai-edge-litert. Other seeds and more cases hunt for rare differences: see docs/tflite.md.
"""

import argparse
import zlib
from pathlib import Path

from tflite_cases import FAMILIES
from tflite_graph import Graph, reference_tensors, save, serialize
from tflite_models import MODELS

INPUT_SIZE = 4096


def write_operators(folder: Path, seed: int, times: int) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for family, dtypes, count, cases in FAMILIES:
        for dtype in dtypes:
            name = f"{family}_{dtype}"
            graph = Graph(dtype, [seed, zlib.crc32(name.encode())], [INPUT_SIZE])
            for operator, case in cases.items():
                for number in range(count * times):
                    graph.expose(case(graph), f"{operator}_{number}")
            model = serialize(graph.model)
            save(folder / name, model, reference_tensors(model, graph.data))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=Path(__file__).parent.parent / "tests/fixtures/tflite")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--times", type=int, default=1, help="multiplies the number of cases")
    arguments = parser.parse_args()
    write_operators(arguments.out / "exact", arguments.seed, arguments.times)
    for name, make in MODELS.items():
        save(arguments.out / name, *make())


if __name__ == "__main__":
    main()
