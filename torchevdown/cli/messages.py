"""What the subcommands tell the user beside their results."""

import sys
from collections.abc import Sequence

# What bad input or a short resource raises. Anything else is a bug, and keeps its traceback.
USER_ERRORS = (ValueError, OSError, ImportError, OverflowError, MemoryError)


def note(text: str) -> None:
    print(text, file=sys.stderr)


def one_line(error: BaseException) -> str:
    message = error.for_command_line() if hasattr(error, "for_command_line") else str(error)
    return " ".join(message.splitlines()) or type(error).__name__


def size_text(size: Sequence[int]) -> str:
    return f"{size[0]}x{size[1]}"
