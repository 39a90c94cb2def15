#!/usr/bin/env python3
"""Estimates the speed of the ARM kernels' inner loops with llvm-mca, as a Markdown table.

Each loop is cut from the machine code of an AArch64 or ARMv7 binary that has its symbols.
docs/arm-kernels.md says how to build one.
"""

import argparse
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ITERATIONS = 200
# Multiply-accumulates in one instruction.
PRODUCTS = {"sdot": 16, "smull": 8, "smull2": 8} | dict.fromkeys(
    ["smlal", "smlal2", "fmla", "vmlal.s16", "vmla.f32"], 4
)
BRANCH = re.compile(r"b\.?(eq|ne|hs|lo|hi|ls|ge|lt|gt|le|mi|pl)|cbn?z|tbn?z|b|bl|blr|br|ret")


@dataclass(frozen=True)
class Core:
    title: str
    model: str
    # Instructions a cycle: two for the mnemonics named here, else one.
    doubled: tuple[str, ...] = ()
    has_dot_product: bool = True
    # Whether `paired_cycles` stands in for llvm-mca.
    by_rule: bool = False


@dataclass(frozen=True)
class Architecture:
    triple: str
    features: str
    module: str
    cores: tuple[Core, ...]
    # Title, and the entry point's name.
    loops: tuple[tuple[str, str], ...]


AARCH64 = Architecture(
    "aarch64",
    "+dotprod",
    "aarch64",
    (
        Core("A53", "cortex-a53", has_dot_product=False),
        Core("A55", "cortex-a55"),
        Core("A72", "cortex-a72", has_dot_product=False),
        Core("A76", "cortex-a76", ("sdot", "fmla")),
        Core("A76 as N1", "neoverse-n1", ("sdot", "fmla")),
        Core("A53 by rule", "cortex-a53", has_dot_product=False, by_rule=True),
        Core("A55 by rule", "cortex-a55", by_rule=True),
    ),
    (
        ("16-bit", "wide"),
        ("16-bit, for A53", "wide_a53"),
        ("16-bit, for A55", "wide_a55"),
        ("byte pairs, for A72", "pairwise"),
        ("dot product", "dot"),
        ("dot product, for A55", "dot_a55"),
        ("float", "float_dense"),
        ("float, for A53", "float_dense_a53"),
        ("float, for A55", "float_dense_a55"),
        ("depthwise 16-bit", "depthwise"),
        ("depthwise float", "float_depthwise"),
    ),
)
ARMV7 = Architecture(
    "armv7a-none-eabihf",
    "+neon",
    "armv7",
    # LLVM has no model of a Cortex-A7, nor of a Cortex-A53 that runs 32-bit code.
    (Core("A72", "cortex-a72"),),
    (
        ("16-bit", "wide"),
        ("float", "float_dense"),
        ("depthwise 16-bit", "depthwise"),
        ("depthwise float", "float_depthwise"),
    ),
)
ELF_MACHINES = {183: AARCH64, 40: ARMV7}


@dataclass(frozen=True)
class Instruction:
    address: int
    mnemonic: str
    operands: str

    def target(self) -> int | None:
        """Where a direct branch or call goes."""
        found = re.search(r"0x([0-9a-f]+)$", self.operands)
        return int(found[1], 16) if found and BRANCH.fullmatch(self.mnemonic) else None


class Binary:
    def __init__(self, path: Path, suffix: str) -> None:
        self.path, self.suffix = path, suffix
        with path.open("rb") as file:
            header = file.read(20)
        machine = int.from_bytes(header[18:], "little")
        if not header.startswith(b"\x7fELF") or machine not in ELF_MACHINES:
            sys.exit(f"error: {path} is no AArch64 or ARMv7 executable")
        self.architecture = ELF_MACHINES[machine]
        listing = self.llvm("nm", "--demangle", "--print-size", "--defined-only", str(path))
        pattern = rf"(\w+) (\w+) [tT] \S*kernels::{self.architecture.module}::([\w:]+?)"
        symbols = re.findall(pattern + r"(?:::h[0-9a-f]{16}|::<.*>)?(?: .*)?$", listing, re.M)
        self.sizes = {int(start, 16): int(size, 16) for start, size, _ in symbols}
        self.starts = {name: int(start, 16) for start, _, name in symbols}

    def llvm(self, tool: str, *arguments: str, source: str = "") -> str:
        command = [f"llvm-{tool}{self.suffix}", *arguments]
        result = subprocess.run(command, input=source, capture_output=True, text=True, check=False)
        if result.returncode != 0:
            sys.exit(f"error: {command[0]} failed: {result.stderr}")
        return result.stdout

    def function(self, start: int) -> list[Instruction]:
        listing = self.llvm(
            "objdump",
            "--disassemble",
            "--no-show-raw-insn",
            f"--triple={self.architecture.triple}",
            f"--mattr={self.architecture.features}",
            f"--start-address={start}",
            f"--stop-address={start + self.sizes[start]}",
            str(self.path),
        )
        lines = re.findall(r"^ *([0-9a-f]+):\s+(\S+)[ \t]*([^<@/\n]*)", listing, re.M)
        return [Instruction(int(at, 16), name, rest.strip()) for at, name, rest in lines]

    def inner_loop(self, entry: str) -> list[Instruction]:
        """The straight loop with the most products, in an entry point or a kernel that it calls."""
        if entry not in self.starts:
            sys.exit(f"error: {self.path} has no symbol for '{entry}': build it with -C strip=none")
        code = self.function(self.starts[entry])
        callees = {instruction.target() for instruction in code} - {self.starts[entry]}
        for callee in self.sizes.keys() & callees:
            code += self.function(callee)
        loops, block = [], []
        for instruction in code:
            block.append(instruction)
            target = instruction.target()
            if target is not None:
                if block[0].address <= target <= instruction.address:
                    loops.append([step for step in block if step.address >= target])
                block = []
        loop = max(loops, key=products, default=[])
        if products(loop) == 0:
            sys.exit(f"error: '{entry}' has no loop that multiplies: is {self.path} optimized?")
        return loop

    def cycles(self, loop: list[Instruction], core: Core) -> float:
        """For one pass through the loop."""
        lines = ["top:", *(f"{step.mnemonic} {step.operands}" for step in loop)]
        lines[-1] = re.sub(r"0x[0-9a-f]+$", "top", lines[-1])
        report = self.llvm(
            "mca",
            f"--mtriple={self.architecture.triple}",
            f"--mattr={self.architecture.features}",
            f"--mcpu={core.model}",
            f"--iterations={ITERATIONS}",
            source="\n".join(lines),
        )
        return int(re.findall(r"Total Cycles: +(\d+)", report)[0]) / ITERATIONS


def products(loop: list[Instruction]) -> int:
    return sum(PRODUCTS.get(instruction.mnemonic, 0) for instruction in loop)


def paired_cycles(loop: list[Instruction], core: Core) -> int:
    """Cycles in which a Cortex-A53 or A55 issues the loop, in order and at best in pairs."""
    cycles = 0
    waiting: set[str] | None = None
    for step in loop:
        if step.mnemonic.startswith("ld") and step.operands.startswith("q"):
            cycles, waiting = cycles + 2 * step.operands.count("q"), None
            continue
        # What an instruction occupies. Two that share a unit cannot pair.
        if step.mnemonic.startswith(("ld", "prfm")):
            to_vector = step.operands.startswith(("d", "s", "{"))
            units = {"load", "vector"} if to_vector and core.model == "cortex-a53" else {"load"}
        elif step.mnemonic == "mov" and ".d[1]" in step.operands:
            units = {"insert"}
        elif step.operands.startswith("v"):
            units = {"vector", "insert"} if core.model == "cortex-a53" else {"vector"}
        else:
            units = set()
        if waiting is not None and not units & waiting:
            waiting = None
        else:
            cycles, waiting = cycles + 1, units
    return cycles


def cell(binary: Binary, loop: list[Instruction], core: Core) -> str:
    mnemonic = next(step.mnemonic for step in loop if step.mnemonic in PRODUCTS)
    # The rules leave out a limit on loads near float multiplications and the cost of SADALP.
    beyond_rules = core.by_rule and mnemonic.startswith(("fmla", "smull"))
    if beyond_rules or (mnemonic == "sdot" and not core.has_dot_product):
        return "-"
    peak = PRODUCTS[mnemonic] * (2 if mnemonic in core.doubled else 1)
    rate = products(loop) / (paired_cycles if core.by_rule else binary.cycles)(loop, core)
    return f"{rate:.1f} of {peak} ({rate / peak:.0%})"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--llvm-suffix", default="-19", help="of the LLVM tools (default: -19)")
    parser.add_argument("--loops", action="store_true", help="print the loops' instructions too")
    arguments = parser.parse_args()
    binary = Binary(arguments.binary, arguments.llvm_suffix)
    cores = binary.architecture.cores
    print("| Loop |", " | ".join(core.title for core in cores), "|")
    print("|---" * (len(cores) + 1) + "|")
    for title, entry in binary.architecture.loops:
        loop = binary.inner_loop(entry)
        print(f"| {title} |", " | ".join(cell(binary, loop, core) for core in cores), "|")
        if arguments.loops:
            print(*(f"    {step.mnemonic} {step.operands}" for step in loop), sep="\n")


if __name__ == "__main__":
    try:
        main()
    except OSError as error:
        sys.exit(f"error: {error}")
