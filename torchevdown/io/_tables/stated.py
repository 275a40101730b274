"""What a file states beside its table: in attributes, in small arrays, or in comments."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from torchevdown.io._blocks import MAX_TIME, Size, fits
from torchevdown.io._errors import EventFileError
from torchevdown.io._tables.units import MICROSECONDS, UNIT_PATTERN, is_date, parse_unit

# Each fact, and its names with case and punctuation taken out.
_OF = "(?:sensor|camera|cam)?"  # An image may be another camera's.
_KEYS = {
    "width": rf"{_OF}(?:width|sizex)",
    "height": rf"{_OF}(?:height|sizey)",
    "size": rf"{_OF}(?:geometry|size|dimensions)",
    "shape": rf"{_OF}resolution|sensorshape",  # often a frame's shape, with the height first
    "time_unit": r"(?:t|ts|time|timestamps?)units?",
    "unit": r"units?",  # of something, which need not be time
    "offset": rf"toffset(?:{UNIT_PATTERN})?",
    "columns": r"columns|columnnames",
    "remark": r"description|comments?|notes?",
}
_KEY = re.compile("|".join(f"(?P<{fact}>{names})" for fact, names in _KEYS.items()))
_PAIR = re.compile(r"[(\[]?\s*([0-9]{1,9})\s*[x,\N{MULTIPLICATION SIGN} ]\s*([0-9]{1,9})(?![0-9])")
_ASSIGNMENT = re.compile(
    # The key starts a phrase, so that "pixel size" and "pulse width" are not the sensor's.
    r"(?:^|(?<=[^a-z_\s])|\b(?=sensor|geometry))\s*"
    r"((?:(?:sensor|camera)[ _-]?)?[a-z_]+)[\"']?[\s:=,;]+[\"']?"
    r"([(\[]?-?[0-9][0-9.e+]*(?:\s*[x,\N{MULTIPLICATION SIGN}]\s*[0-9]+)?)"
)
# "time_unit: ms", "timestamps are in seconds" and "t [ns]", but not "exposure time in ms".
_UNIT_REMARK = re.compile(
    r"(?:^|[^\w\s]|\b(?:all|the|events?|is|with|and|of|[xyp]))\s*"
    r"(?:(?:t|ts|times?|time[ _]?stamps?)(?![a-z])|units?\b)"
    r"(?:[\s:=,;_(\[\"']|\b(?:is|are|in|of|time|given|stored|column|float|int|integer)\b|units?|"
    r"tick is 1)+"
    rf"({UNIT_PATTERN})(?![\w/])"
)


@dataclass
class Stated:
    """The facts that the nearest statement of each gives."""

    size: Size | None = None
    may_be_turned: bool = False  # the size is a bare pair, which does not say which side is which
    time_unit: str | None = None  # as it is spelled, which may be no unit that is known
    offset: float = 0
    offset_unit: str | None = None
    offset_name: str | None = None
    columns: Sequence[str] | None = None

    def size_for(self, extent: Size) -> Size | None:
        """The size, turned if only that would hold the events."""
        if self.size is None or not self.may_be_turned or fits(extent, self.size):
            return self.size
        turned = self.size[1], self.size[0]
        return turned if fits(extent, turned) else self.size

    def offset_in_microseconds(self, table_unit: str) -> int:
        unit = self.offset_unit or (table_unit if is_date(self.offset, table_unit) else "us")
        scale = MICROSECONDS[unit]
        if not abs(self.offset * scale) < MAX_TIME or (unit == "us" and self.offset % 1):
            raise EventFileError(
                f"its t_offset, {self.offset}, is not a time in whole microseconds"
            )
        return int(self.offset + 500) // 1000 if unit == "ns" else round(self.offset * scale)


def fact_named(key: str) -> str | None:
    """The fact that a name stands for, if it is one of those that are looked for."""
    match = _KEY.fullmatch(_plain(key.rpartition("/")[2]))
    return match.lastgroup if match else None


def stated_in(scopes: Iterable[Mapping[str, Any]]) -> Stated:
    """Gather facts from names and their values. The scopes come nearest to the events first."""
    stated = Stated()
    for scope in scopes:
        keys = {fact: key for key in scope if (fact := fact_named(key))}
        values = {fact: _python_value(scope[key]) for fact, key in keys.items()}
        if stated.size is None:
            stated.size, stated.may_be_turned = _size(values)
        if stated.time_unit is None:
            stated.time_unit = _unit(values)
        if stated.offset_name is None and "offset" in values:
            if not isinstance(offset := _number(values["offset"]), int | float):
                raise EventFileError("its t_offset is not one number")
            stated.offset, stated.offset_name = offset, keys["offset"]
            stated.offset_unit = parse_unit(_plain(keys["offset"]).rpartition("toffset")[2])
        if stated.columns is None and "columns" in values:
            names = values["columns"]
            names = (
                re.split(r"\s*[,;]\s*" if "," in names else r"\s+", names)
                if _is_text(names)
                else names
            )
            stated.columns = [str(name) for name in np.ravel(names)]
    return stated


def stated_in_comments(lines: Sequence[str], names: Sequence[str] = ()) -> Stated:
    """The same, from the lines above a text table, in lower case, and the names of its columns."""
    scope: dict[str, Any] = {"comment": "\n".join(lines)}
    for line in lines:
        for key, value in _ASSIGNMENT.findall(line):
            scope.setdefault(key, value)
    sides = dict(side for name in names for side in re.findall(r"^([xy])@([0-9]+)$", name))
    return stated_in([{"width": sides.get("x"), "height": sides.get("y")}, scope])


def _plain(key: str) -> str:
    return "".join(filter(str.isalnum, key.lower()))


def _is_text(value: Any) -> bool:
    return isinstance(value, str)


def _python_value(value: Any) -> Any:
    """A number, a string or a list of those, however a library wraps it."""
    items = [
        item.decode(errors="replace") if isinstance(item, bytes) else item
        for item in np.ravel(value).tolist()
    ]
    return items[0] if len(items) == 1 else items


def _number(value: Any) -> Any:
    if isinstance(value, str) and re.fullmatch(r"-?[0-9]{1,30}(\.[0-9]*)?(e\+?[0-9]{1,2})?", value):
        value = int(value) if value.lstrip("-").isdecimal() else float(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _size(values: Mapping[str, Any]) -> tuple[Size | None, bool]:
    width, height = _number(values.get("width")), _number(values.get("height"))
    if isinstance(width, int) and isinstance(height, int):
        return (width, height), False
    for fact in ("size", "shape"):
        sides = value = values.get(fact)
        if isinstance(value, str):
            sides = list(match.groups()) if (match := _PAIR.match(value.lower())) else None
        if isinstance(sides, list) and len(sides) >= 2 and sides[2:] in ([], [2]):
            width, height = _number(sides[0]), _number(sides[1])
            if isinstance(width, int) and isinstance(height, int):
                is_bare = not (isinstance(value, str) and "x" in value.lower())
                # No sensor is taller than it is wide.
                if is_bare and fact == "shape" and width < height:
                    width, height = height, width
                return (width, height), is_bare
    return None, False


def _unit(values: Mapping[str, Any]) -> str | None:
    if "time_unit" in values:
        text = str(values["time_unit"]).strip()
        scales = {1.0: "s", 1e-3: "ms", 1e-6: "us", 1e-9: "ns"}
        if isinstance(values["time_unit"], float) and values["time_unit"] in scales:
            return scales[values["time_unit"]]
        return re.sub(r"\s+(since|from|after|\().*", "", text) or None
    words = re.findall(r"\w+", str(values.get("unit", "")))
    words += [
        word
        for line in str(values.get("remark", "")).lower().splitlines()
        for word in _UNIT_REMARK.findall(line)
    ]
    return " and ".join(sorted({unit for word in words if (unit := parse_unit(word))})) or None
