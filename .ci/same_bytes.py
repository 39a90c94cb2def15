#!/usr/bin/env python3
"""Stands in for boardcheck: does a run on two builds, and fails unless they agree to the byte.

    same_bytes.py REFERENCE COMMAND run MODEL ... --json RECORD --validation-file-out FILE

REFERENCE and COMMAND are quoted commands. The output files are COMMAND's, which must also pass
REFERENCE's validation file. Outputs are compared where the model computes in integers.
"""

import json
import shlex
import subprocess
import sys
from pathlib import Path


def main() -> int:
    reference, command, *arguments = sys.argv[1:]
    record = Path(arguments[arguments.index("--json") + 1])
    written = Path(arguments[arguments.index("--validation-file-out") + 1])

    subprocess.run([*shlex.split(reference), *arguments], check=True)
    expected = json.loads(record.read_text())["cases"]
    baseline = written.rename(written.with_name("baseline.txt"))
    subprocess.run([*shlex.split(command), *arguments, "--validation-file-in", baseline], check=True)
    actual = json.loads(record.read_text())["cases"]

    inspection = subprocess.check_output([*shlex.split(reference), "inspect", arguments[1], "--json"])
    is_integer = json.loads(inspection)["workload"]["integer_multiply_accumulates"] > 0
    fields = ["input_hash", "output_hash"] if is_integer else ["input_hash"]
    differences = [
        f"case {case['id']} has another {field}"
        for case, other in zip(expected, actual, strict=True)
        for field in fields
        if case[field] != other[field]
    ]
    print(*differences, sep="\n", file=sys.stderr)
    return 1 if differences else 0


if __name__ == "__main__":
    sys.exit(main())
