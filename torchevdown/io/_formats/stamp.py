"""The line that marks a file as ours, and gives the sensor size where the format cannot."""

import re
from typing import Any

from torchevdown.io._blocks import Size
from torchevdown.io._errors import EventFileError

# Version 2 adds what a table needs when it keeps another file's layout. Others are still version 1.
FORMAT_VERSION = 2

_STAMP = re.compile(
    r"sensor_size=(?P<width>\d+)x(?P<height>\d+)"
    r"(?: (?:columns|(?P<transposed>rows))=(?P<columns>[xytp_]+))?"
    r"(?: origin=(?P<origin>1))?"
    r"(?P<one_is_off> polarity=1/2)?"
    r" time_unit=(?P<time_unit>[mun]?s)"
)


def make_stamp(
    size: Size,
    time_unit: str = "us",
    origin: int = 0,
    columns: str | None = None,
    transposed: bool = False,
    one_is_off: bool = False,
) -> str:
    """``columns`` is the order of a plain array's columns, or of its rows if it is transposed."""
    order = f" {'rows' if transposed else 'columns'}={columns}" if columns else ""
    coding = f"{' origin=1' if origin else ''}{' polarity=1/2' if one_is_off else ''}"
    layout = f"{order}{coding} time_unit={time_unit}"
    version = 1 if layout == " time_unit=us" else 2
    return f"torchevdown format={version} sensor_size={size[0]}x{size[1]}{layout}"


def read_stamp(text: str) -> Size | None:
    """The sensor size in a stamp, or None if ``text`` has no stamp."""
    stamp = _parse(text)
    return None if stamp is None else (int(stamp["width"]), int(stamp["height"]))


def stamped_options(text: str) -> dict[str, Any]:
    """The reader's options that a stamp states: ``time_unit``, ``origin`` and maybe ``columns``."""
    if (stamp := _parse(text)) is None:
        return {}
    order = {"columns": stamp["columns"]} if stamp["columns"] else {}
    return {"time_unit": stamp["time_unit"], "origin": int(stamp["origin"] or 0), **order}


def stamp_says_transposed(text: str) -> bool:
    """Whether a plain array has an event in each column, which a short one's shape cannot show."""
    stamp = _parse(text)
    return stamp is not None and stamp["transposed"] is not None


def stamp_says_one_is_off(text: str) -> bool:
    """Whether polarity is 1/2, which a table that holds only OFF events cannot show."""
    stamp = _parse(text)
    return stamp is not None and stamp["one_is_off"] is not None


def _parse(text: str) -> re.Match[str] | None:
    version = re.search(r"torchevdown format=(\d+)", text)
    if version is None:
        return None
    if not 1 <= int(version[1]) <= FORMAT_VERSION:
        raise EventFileError(
            f"is in torchevdown's format {version[1]}, and this release reads up to "
            f"format {FORMAT_VERSION}: upgrade torchevdown"
        )
    if (stamp := _STAMP.search(text, version.end())) is None:
        raise EventFileError("is truncated or corrupt: its torchevdown line is incomplete")
    return stamp
