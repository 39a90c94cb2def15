"""Spells keywords as flags. The program judges their values."""

import os
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from .keywords import COMMANDS, REPEATED, SWITCHES, YES_OR_NO


def of_command(command: str) -> frozenset[str]:
    return COMMANDS[command].__optional_keys__  # type: ignore[attr-defined, no-any-return]


def require_known(command: str, keywords: Iterable[str], others: Collection[str]) -> None:
    """`others` are the function's own parameters."""
    for keyword in keywords:
        if keyword not in of_command(command):
            from difflib import get_close_matches

            takers = [f"{other}()" for other in COMMANDS if keyword in of_command(other)]
            if takers:
                hint = f"It is for {', '.join(takers)}."
            elif close := get_close_matches(keyword, [*of_command(command), *others], n=1):
                hint = f"Did you mean '{close[0]}'?"
            else:
                hint = f"The keywords are the flags of `boardcheck {command} --help`."
            raise TypeError(f"{command}() got an unexpected keyword argument '{keyword}'. {hint}")


def spell(keywords: Mapping[str, Any]) -> list[str]:
    """Each value is joined to its flag, so it stays a value whatever it begins with."""
    words = []
    for keyword, value in keywords.items():
        flag = "--" + keyword.replace("_", "-")
        if hasattr(value, "detach"):
            value = value.tolist()
        if value is None:
            continue
        if keyword in SWITCHES | YES_OR_NO and not is_boolean(value):
            raise TypeError(f"'{keyword}' takes True or False, not {value!r}")
        if keyword in SWITCHES:
            words += [flag] if value else []
        elif is_boolean(value) and keyword not in YES_OR_NO:
            raise TypeError(f"'{keyword}' takes a value, not {value}")
        else:
            words += [f"{flag}={text}" for text in texts(keyword, value)]
    return words


def texts(keyword: str, value: Any) -> list[str]:
    if isinstance(value, Mapping):
        return [f"{text(key)}={text(item)}" for key, item in value.items()]
    if isinstance(value, str | bytes | os.PathLike) or not isinstance(value, Iterable):
        return [text(value)]
    items = [text(item) for item in value]
    if not items:
        raise ValueError(f"'{keyword}' is empty: give at least one value, or None")
    return items if keyword in REPEATED else [",".join(items)]


def text(value: object) -> str:
    if isinstance(value, bytes | os.PathLike):
        return os.fsdecode(value)
    return str(value).lower() if is_boolean(value) else str(value)


def is_boolean(value: object) -> bool:
    """NumPy's too, without importing it."""
    return type(value).__name__ in ("bool", "bool_")


def glossary(command: str, message: str) -> str:
    """A line to go below a `message` that names flags."""
    known = {"--" + name.replace("_", "-"): name for name in of_command(command)}
    if "--data-dir" in known:
        known["--data-dir"] = "data"
    named = dict.fromkeys(flag for flag in re.findall(r"--[a-z0-9-]+", message) if flag in known)
    spelled = [f"{flag} is {known[flag]}={'True' if known[flag] in SWITCHES else '...'}" for flag in named]
    return f"\nIn Python, {', and '.join(spelled)}" if spelled else ""
