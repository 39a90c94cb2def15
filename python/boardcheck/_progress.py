"""Progress, where somebody watches: in a terminal or a notebook."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

COLUMNS = 80
BLANK_LINE = "\r" + " " * COLUMNS + "\r"


def in_terminal() -> bool:
    return sys.stderr is not None and sys.stderr.isatty()


def is_watched() -> bool:
    return in_terminal() or "ipykernel" in sys.modules


def tell(text: str) -> None:
    """Writes to `sys.stderr`, which a notebook or a test runner may have replaced."""
    if text and sys.stderr is not None:
        # A notebook knows the carriage return, but not the code that erases a line.
        sys.stderr.write(text if in_terminal() else text.replace("\r\x1b[2K", BLANK_LINE))
        sys.stderr.flush()


@contextmanager
def counter(doing: str) -> Iterator[Callable[[int], None]]:
    """Gives a function that shows how many cases are done."""
    watched = is_watched()
    start = shown = time.monotonic()

    def show(done: int) -> None:
        nonlocal shown
        if watched and time.monotonic() - shown > 0.1:
            shown = time.monotonic()
            tell(f"\r{doing}: {done} cases")

    try:
        yield show
    finally:
        if shown != start:
            tell("\r\x1b[2K")
