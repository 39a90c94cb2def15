"""Takes one call from its keywords to its result."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from contextlib import suppress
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
        # What to add to an error that names one of these files.
        self.hints: dict[str, str] = {}

    @cached_property
    def models(self) -> dict[int, str]:
        """The files that are no records and no scores, by their places in `paths`."""
        paths = {
            at: os.fspath(it) for at, it in enumerate(self.paths) if is_path(it) and not os.path.isdir(it)
        }
        return {at: path for at, path in paths.items() if not path.endswith((".json", ".npy"))}

    @property
    def model(self) -> str | None:
        return next(iter(self.models.values()), None)

    @cached_property
    def inputs(self) -> list[dict[str, Any]]:
        """The model's, or none if its file does not tell them."""
        if self.model is None:
            return []
        found = _program.call("inspect", [], [self.model], ["json"], notes=False)
        return list(json.loads(found.outputs.get("json", "{}")).get("inputs") or [])

    def rehearse(self, side: int, **more: Any) -> dict[str, Any]:
        """The record of a model's run without gates, with its side's keywords."""
        model = self.models[side]
        # The flags that choose, prepare and run cases are those that `diagnose` has too.
        wanted = (_flags.of_command("run") & _flags.of_command("diagnose")) - {"json"} | {"labels"}
        if model.endswith(".pte"):
            wanted |= {name for name in _flags.of_command("run") if name.startswith("board")}
        else:
            # The engine will do, in place of a runtime that may be slow or on a board.
            wanted -= _flags.of_command("inspect") - {
                "input_name",
                "output_name",
                "input_shape",
                "model_config",
            }
        ending = "_b" if side else "_a"
        own = {name.removesuffix(ending): it for name, it in self.keywords.items() if name.endswith(ending)}
        keywords = {name: value for name, value in (self.keywords | own).items() if name in wanted}
        outcome = _program.call("run", _flags.spell(keywords | more), [model], ["json"], notes=False)
        if outcome.error:
            raise Error(outcome.error + self.advice(outcome.error))
        return dict(json.loads(outcome.outputs["json"]))

    def survey(self, data: str) -> list[dict[str, Any]]:
        """Each model's record of one case. If a model cannot run, the job itself will say why."""
        choosers = [
            "cases",
            "sample",
            "shard",
            "range",
            "exclude_list",
            "labels",
            "labels_are",
            "label_column",
        ]
        records = []
        for side in self.models:
            with suppress(Error):
                records.append(self.rehearse(side, **dict.fromkeys(choosers), iterations=1, data_dir=data))
        return records

    def advice(self, error: str) -> str:
        hints = "".join(f"\n{hint}" for file, hint in self.hints.items() if file in error)
        return hints + _flags.glossary(self.command, error)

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
        if isinstance(self.keywords.get("baseline"), Result):
            raise TypeError("'baseline' takes a file's path: give a result to compare() as a side")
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
        error = Error(message + self.advice(outcome.error))
        error.result = result if has_findings else None
        raise error
