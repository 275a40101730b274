"""What this package tells its caller, worded for Python or for the command line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

_FLAGS = {"format": "--input-format"}


class EventFileError(ValueError):
    """A file cannot be read or written. The message is one line: file, cause, remedy.

    Args:
        cause: What is wrong.
        remedies: Each option that could settle the matter by itself, with its likeliest value.

    Attributes:
        path: The file, or None until it is known.
    """

    def __init__(self, cause: str, **remedies: object) -> None:
        super().__init__(cause)
        self.cause = " ".join(cause.split())
        self.remedies = remedies
        self.path: Path | None = None

    def __str__(self) -> str:
        return self._message(_as_argument)

    def for_command_line(self) -> str:
        """Word the message for a command.

        Returns:
            The message with options spelled as flags: ``--time-unit us``, ``--force``.
        """
        return self._message(_as_flag)

    def _message(self, spell: Callable[[str, object], str]) -> str:
        message = self.cause if self.path is None else f"{self.path}: {self.cause}"
        remedies = " or ".join(spell(*remedy) for remedy in self.remedies.items())
        return f"{message}; pass, for example, {remedies}" if remedies else message


class NotEvents(EventFileError):
    """A file is sound, but holds no recording: labels, boxes, a calibration or notes, say."""


class EventFileWarning(UserWarning):
    """A file was read, but events were dropped, words were skipped, or it was cut off."""


class Note(NamedTuple):
    """A sentence about a file, and the option that overrides what it reports."""

    text: str
    option: str | None = None

    def worded(self, as_flag: bool) -> str:
        if self.option is None:
            return self.text
        return f"{self.text}; {_flag(self.option) if as_flag else self.option + '='} overrides that"


def _as_argument(option: str, example: object) -> str:
    return f"{option}={example!r}"


def _flag(option: str) -> str:
    return _FLAGS.get(option, f"--{option.replace('_', '-')}")


def _as_flag(option: str, example: object) -> str:
    from shlex import quote

    if option == "overwrite":
        return "--force"
    value = "x".join(map(str, example)) if isinstance(example, tuple) else example
    return f"{_flag(option)} {quote(str(value))}"


def counted(count: int, noun: str) -> str:
    """A count with its noun, in the singular or the plural."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the file's name on any error about it, the operating system's included."""
    try:
        try:
            yield
        except OSError as error:
            raise EventFileError(error.strerror or str(error)) from error
    except EventFileError as error:
        error.path = error.path or path
        raise


@contextmanager
def translating(context: str, *kinds: type[Exception]) -> Iterator[None]:
    """Turn a library's exceptions into ours."""
    try:
        yield
    except EventFileError:
        raise
    except kinds as error:
        raise EventFileError(f"{context} ({str(error)[:200] or type(error).__name__})") from error
