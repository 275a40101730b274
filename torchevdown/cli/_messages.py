"""What the subcommands tell the user beside their results."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from torchevdown.io import Reader

# What bad input or a short resource raises. Anything else is a bug, and keeps its traceback.
USER_ERRORS = (ValueError, OSError, ImportError, OverflowError, MemoryError)


def note(text: str) -> None:
    print(text, file=sys.stderr)


def one_line(error: BaseException) -> str:
    message = error.for_command_line() if hasattr(error, "for_command_line") else str(error)
    return " ".join(message.splitlines()) or type(error).__name__


def size_text(size: Sequence[int]) -> str:
    return f"{size[0]}x{size[1]}"


def print_notes(reader: Reader) -> None:
    """What the reader assumed, dropped or left out, as far as it has read."""
    for text in reader.notes_for_command_line:
        note(f"{reader.path}: {text}")


@contextmanager
def progress_bar(total: float) -> Iterator[Callable[[float], object]]:
    """A function that moves a bar on by so much. Only a terminal gets the bar."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from tqdm import tqdm

    tqdm.monitor_interval = 0  # Or it starts a thread, and workers are forked after it.
    with tqdm(total=total, bar_format="{l_bar}{bar}| [{elapsed}<{remaining}]", leave=False) as bar:
        yield lambda step: bar.update(min(step, total - bar.n))
