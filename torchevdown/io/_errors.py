"""The one error of this package, worded for Python or for the command line."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path


class EventFileError(ValueError):
    """A file cannot be read or written. The message is one line: file, cause, remedy.

    ``remedies`` maps each option that could settle the matter to an example of its value.
    """

    def __init__(self, cause: str, **remedies: object) -> None:
        super().__init__(cause)
        self.cause = " ".join(cause.split())
        self.remedies = remedies
        self.path: Path | None = None

    def __str__(self) -> str:
        return self._message(lambda option, example: f"{option}={example!r}")

    def for_command_line(self) -> str:
        """The message with options spelled as flags: ``--time-unit us``, ``--force``."""
        return self._message(_as_flag)

    def _message(self, spell: Callable[[str, object], str]) -> str:
        message = self.cause if self.path is None else f"{self.path}: {self.cause}"
        remedies = " or ".join(spell(*remedy) for remedy in self.remedies.items())
        return f"{message}; pass, for example, {remedies}" if remedies else message


class NotEvents(EventFileError):
    """A file is sound, but holds no recording: labels, boxes, a calibration or notes, say."""


def _as_flag(option: str, example: object) -> str:
    if option == "overwrite":
        return "--force"
    value = "x".join(map(str, example)) if isinstance(example, tuple) else example
    return f"--{option.replace('_', '-')} {value}"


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
        raise EventFileError(f"{context} ({error})") from error
