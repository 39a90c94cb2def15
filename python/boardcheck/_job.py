"""Takes one call from its keywords to its result."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from . import _flags, _program
from ._cleanup import Scratch
from ._program import Error
from ._result import Result, RunResult

AnyResult = TypeVar("AnyResult", bound=Result)

# `report` cannot make these commands' pages from their records later.
OWN_PAGES = ("inspect", "check")


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


class Job(Scratch):
    """`keywords` are the flags, once what is in memory has been written to the temporary folder."""

    def __init__(self, command: str, keywords: Mapping[str, Any], paths: list[Any]) -> None:
        super().__init__()
        _flags.require_known(command, keywords, ["data", "labels", "batched"])
        self.command, self.paths = command, paths
        self.keywords = {name: value for name, value in keywords.items() if value is not None}
        self.has_own_page = command in OWN_PAGES
        self.is_spooled = False

    @cached_property
    def model(self) -> str | None:
        """The first file that is no record and no scores."""
        paths = (os.fspath(path) for path in self.paths if is_path(path) and not os.path.isdir(path))
        return next((path for path in paths if not path.endswith((".json", ".npy"))), None)

    @cached_property
    def inputs(self) -> list[dict[str, Any]]:
        """The model's, or none if its file does not tell them."""
        if self.model is None:
            return []
        found = _program.call("inspect", [], [self.model], ["json"], notes=False)
        return list(json.loads(found.outputs.get("json", "{}")).get("inputs") or [])

    def rehearse(self, **more: Any) -> dict[str, Any]:
        """The record of the model's run without gates, with its side's keywords."""
        assert self.model is not None
        # The flags that choose, prepare and run cases are those that `diagnose` has too.
        wanted = (_flags.of_command("run") & _flags.of_command("diagnose")) - {"json"}
        if self.model.endswith(".pte"):
            wanted |= {name for name in _flags.of_command("run") if name.startswith("board")}
        else:
            # The engine will do, in place of a runtime that may be slow or on a board.
            wanted -= _flags.of_command("inspect") - {"input_name", "output_name", "input_shape"}
        ending = "_a" if is_path(self.paths[0]) and os.fspath(self.paths[0]) == self.model else "_b"
        own = {name.removesuffix(ending): it for name, it in self.keywords.items() if name.endswith(ending)}
        keywords = {name: value for name, value in (self.keywords | own).items() if name in wanted}
        outcome = _program.call("run", _flags.spell(keywords | more), [self.model], ["json"], notes=False)
        if outcome.error:
            raise Error(outcome.error + _flags.glossary(self.command, outcome.error))
        return dict(json.loads(outcome.outputs["json"]))

    def write_names(self, keyword: str, names: Any) -> None:
        """Puts a file in the place of a list of class names, or of a dictionary by index."""
        listed = (
            {str(key): names[key] for key in names} if isinstance(names, Mapping) else list(map(str, names))
        )
        self.keywords[keyword] = self.path(f"{keyword}.json")
        Path(self.keywords[keyword]).write_text(json.dumps(listed))

    def take(self, data: Any, labels: Any, batched: bool | None) -> None:
        if data is not None and "data_dir" in self.keywords:
            raise TypeError("'data' and 'data_dir' are the same: give one of them")
        for name, names in self.keywords.items():
            if name.startswith("class_names") and not is_path(names):
                self.write_names(name, names)
        # What can be refused is refused before a slow data set is read.
        _flags.spell(self.keywords)
        if not all(given is None or is_path(given) for given in (data, labels)):
            if self.model is not None and not os.path.exists(self.model):
                raise Error(f"cannot read {self.model}: there is no such file")
            from ._data import write

            data, labels = write(self, data, labels, batched)
        self.keywords |= {name: it for name, it in [("data_dir", data), ("labels", labels)] if it is not None}

    def execute(self, kind: type[AnyResult]) -> AnyResult:
        wanted = ["json"] + ["html"] * (self.has_own_page and "html" in _flags.of_command(self.command))
        wanted += ["save-outputs"] * (kind is RunResult)
        if kind is RunResult and self.is_spooled:
            # An interrupted run keeps its finished cases beside an output, or else in the cache for good.
            self.keywords.setdefault("save_outputs", self.path("outputs.npy"))
        named = {flag: self.keywords.get(flag.replace("-", "_")) for flag in {*wanted, "html"}}
        files = {flag: Path(path) for flag, path in named.items() if is_path(path) and path is not None}
        if Path("-") in files.values():
            raise ValueError("'-' is no file here: the result has `record`, `html` and `scores`")
        if strange := [path for path in self.paths if not is_path(path)]:
            raise TypeError(f"{self.command}() takes a file's path, not {type(strange[0]).__name__}")
        piped = [flag for flag in wanted if flag not in files]
        flags, paths = _flags.spell(self.keywords), map(os.fspath, self.paths)
        if self.keywords.get("list"):
            outcome = _program.call(self.command, [*flags, "--json=-"], paths)
            outcome.outputs["json"] = outcome.text.encode()
        else:
            outcome = _program.call(self.command, flags, paths, piped)
        folder = os.getcwd()
        # After an error, a file may be an earlier job's.
        if outcome.error is None:
            outcome.outputs.update({flag: path.read_bytes() for flag, path in files.items()})
            folder = str(files["json"].resolve().parent) if "json" in files else folder
        result = kind(outcome, folder, pictures=not self.keywords.get("no_pictures"))
        if outcome.error is None:
            return result
        has_findings = outcome.status == 2 and "json" in outcome.outputs and outcome.text
        message = f"{outcome.error}\n\n{result}" if has_findings else outcome.error
        error = Error(message + _flags.glossary(self.command, outcome.error))
        error.result = result if has_findings else None
        raise error
