"""What a folder run has finished, and from what, so that it can be resumed."""

import ast
import json
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

MANIFEST_NAME = "torchevdown.jsonl"
VERSION = 2

# Version 1's settings are text: the downscaler, its rate limit, a digest, the reader's options.
_FIRST_SETTINGS = re.compile(r"(.*) (\S+) ([0-9a-f]{16}) (\{.*\})", re.DOTALL)
_DIGEST_OF_NOTHING = "4f53cda18c2baa0c"

Settings = dict[str, Any]


class FileState(NamedTuple):
    bytes: int
    modified_ns: int

    @classmethod
    def of(cls, status: os.stat_result) -> FileState:
        return cls(status.st_size, status.st_mtime_ns)


class Record(NamedTuple):
    """How an output was made. `events` has a recording's counts in and out."""

    name: str
    input: FileState
    output: FileState
    settings: Settings
    events: tuple[int, int] | None = None
    version: int = VERSION


class Manifest:
    """One line an output, appended just before the output takes its name.

    Lines are never rewritten, and one counts only while the output has the length and time that it
    states. So no kill, and no order of several writers, can make the manifest wrong.
    """

    def __init__(self, folder: Path) -> None:
        self._path = folder / MANIFEST_NAME
        self._records: dict[str, list[Record]] = defaultdict(list)
        self._settings: dict[str, Settings] = {}
        self._position = 0
        self.refresh()

    def refresh(self) -> None:
        """Take in the lines that have been added."""
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            file.seek(self._position)
            for line in file:
                # A last line may be in the middle of being written, so it is read again next time.
                self._position += len(line) if line.endswith(b"\n") else 0
                if record := self._parsed(line):
                    self._records[record.name].append(record)

    def names(self) -> Iterable[str]:
        return self._records.keys()

    def records(self, name: str) -> list[Record]:
        return self._records.get(name, [])

    def record_of(self, name: str, output: FileState) -> Record | None:
        """The record of an output as it is now."""
        return next((each for each in reversed(self.records(name)) if each.output == output), None)

    def append(self, records: Iterable[Record]) -> None:
        # The newline comes first, so that a line cut off by a kill or a full disk spoils no other.
        lines = "".join(f"\n{_as_line(record)}" for record in records)
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._path.open("ab") as file:
            if sys.platform != "win32":
                import fcntl

                # Appending is atomic by itself, except on NFS. Lustre may offer no locks.
                with suppress(OSError):
                    fcntl.flock(file, fcntl.LOCK_EX)
            file.write(lines.encode("ascii"))
            file.flush()
            os.fsync(file.fileno())

    def _parsed(self, line: bytes) -> Record | None:
        try:
            entry = json.loads(line)
            version = entry.get("version", 1)
            if version <= VERSION:
                files = FileState(**entry["input"]), FileState(**entry["output"])
                settings = self._shared(entry["settings"])
                return Record(entry["name"], *files, settings, entry.get("events"), version)
        except ValueError, TypeError, LookupError, AttributeError, SyntaxError:
            return None  # It was cut off, and its output then never took its name.
        raise ValueError(
            f"{self._path} is in format {version}, and this release reads up to format {VERSION}: "
            "upgrade torchevdown"
        )

    def _shared(self, settings: Settings | str) -> Settings:
        """One object for all the lines that have the same settings."""
        if (key := str(settings)) not in self._settings:
            self._settings[key] = _migrated(settings) if isinstance(settings, str) else settings
        return self._settings[key]


def _as_line(record: Record) -> str:
    files = {"input": record.input._asdict(), "output": record.output._asdict()}
    return json.dumps({"version": record.version, **record._asdict(), **files})


def _migrated(text: str) -> Settings:
    """Version 1 kept only a digest of a tuned value, and not the budget that it was tuned to."""
    if (match := _FIRST_SETTINGS.fullmatch(text)) is None:
        raise ValueError(text)
    downscaler, max_rate, digest, reading = match.groups()
    settings = {
        "max_rate": None if max_rate == "None" else float(max_rate),
        "reading": ast.literal_eval(reading),
    }
    if not downscaler.startswith("{"):
        settings["checkpoint"] = f"{downscaler} {digest}"
    else:
        settings["downscaler"] = ast.literal_eval(downscaler)
        if digest != _DIGEST_OF_NOTHING:
            settings["tuned_digest"] = digest
    return json.loads(json.dumps(settings))
