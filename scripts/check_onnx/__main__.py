"""Holds the engine's ONNX operators to ONNX's own node tests and to ONNX Runtime.

    python -m scripts.check_onnx UNIT_TESTS [--only PATTERN]

UNIT_TESTS is the command for the engine's test program, which
`cargo test --release -p boardcheck-engine --lib --no-run` names.
Each case must be right or refused. The counts must be those in docs/onnx.md, so that a
case which starts to be refused fails too.
"""

import argparse
import contextlib
import re
import sys
from collections import Counter
from collections.abc import Iterator

from onnx import GraphProto, NodeProto

from scripts.check_onnx import (
    backend_tests,
    control,
    element_types,
    elementwise,
    judge,
    layers,
    precision,
    quantized,
    shapes,
    tables,
)
from scripts.check_onnx.cases import Case, from_runtime
from scripts.check_onnx.judge import Verdict
from scripts.fixtures import ROOT

GENERATORS = elementwise, element_types, shapes, layers, quantized, tables, control


def nodes(graph: GraphProto) -> Iterator[NodeProto]:
    for node in graph.node:
        yield node
        for attribute in node.attribute:
            yield from nodes(attribute.g)


def untested(verdicts: list[Verdict]) -> list[str]:
    """The operators that the engine lists, and that no case shows to be right."""
    right = (each.case.model.graph for each in verdicts if not each.faults and not each.refusal)
    seen = {(node.domain or "ai.onnx", node.op_type) for graph in right for node in nodes(graph)}
    missing, domain = set(), ""
    for line in (ROOT / "crates/engine/src/onnx/operators.txt").read_text().splitlines():
        if line.startswith("["):
            domain = line.strip("[]")
        elif not line.startswith("#"):
            names = (name.partition("@")[0] for name in line.partition(":")[0].split())
            missing |= {name for name in names if (domain, name) not in seen}
    return sorted(missing)


def count(title: str, verdicts: list[Verdict]) -> str:
    kinds = Counter("wrong" if each.faults else "refused" if each.refusal else "right" for each in verdicts)
    numbers = len(verdicts), kinds["right"], kinds["refused"], kinds["wrong"]
    return f"| {title} | {' | '.join(f'{number:,}' for number in numbers)} |"


def with_runtimes_answers(command: str, verdicts: list[Verdict]) -> list[Verdict]:
    """Where ONNX Runtime itself fails a node test, the engine may side with it."""
    again: dict[int, Case] = {}
    for at, verdict in enumerate(verdicts):
        if verdict.faults:
            case = verdict.case
            with contextlib.suppress(Exception):  # It does not take the model, so the fault stands.
                again[at] = from_runtime(case.name, case.operator, case.model, case.inputs)
    revised = dict(zip(again, judge.run(command, list(again.values())), strict=True))
    for verdict in revised.values():
        if not verdict.faults:
            print(f"{verdict.case.name}: as in ONNX Runtime, which fails this test")
    return [revised.get(at, verdict) for at, verdict in enumerate(verdicts)]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("unit_tests")
    parser.add_argument("--only", help="run the cases whose names match, and show why any is refused")
    arguments = parser.parse_args()

    def run(cases: Iterator[Case]) -> list[Verdict]:
        chosen = [case for case in cases if re.search(arguments.only or "", case.name, re.IGNORECASE)]
        return judge.run(arguments.unit_tests, chosen)

    own = with_runtimes_answers(arguments.unit_tests, run(backend_tests.cases()))
    generated = run(case for module in GENERATORS for case in module.cases())
    problems = [f"{each.case.name}, {fault}" for each in own + generated for fault in each.faults]
    rows = [count("ONNX's node tests", own), count("Generated, against ONNX Runtime", generated)]
    if arguments.only:
        print(*(f"{each.case.name}: {each.refusal}" for each in own + generated if each.refusal), sep="\n")
    else:
        problems += precision.problems(arguments.unit_tests)
        page = (ROOT / "docs/onnx.md").read_text()
        problems += [f"docs/onnx.md lacks the row {row}" for row in rows if row not in page]
        problems += [f"no case shows that {name} is right" for name in untested(own + generated)]
    print("| Cases | All | Right | Refused | Wrong or failed |", *rows, *problems, sep="\n")
    return 1 if problems or not own + generated else 0


sys.exit(main())
