"""What the columns of a table mean: which is which, the unit of time, the polarity's coding."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from torchevdown.io._blocks import MAX_TIME, Block, Size, Source, make_block
from torchevdown.io._errors import EventFileError
from torchevdown.io._options import TableOptions

_ROLES = {
    "x": r"xs?|col(umn)?",
    "y": r"ys?|row",
    "t": r"ts?|times?|timestamps?",
    "p": r"ps?|pols?|polarity|polarities|on|sign",
}
_UNITS = {
    "s": r"s|secs?|seconds?",
    "ms": r"ms|msecs?|milliseconds?",
    "us": r"[uµμ]s|usecs?|microseconds?",
    "ns": r"ns|nsecs?|nanoseconds?",
}
_FILLER = r"events?|pixels?|px|pos(ition)?|coord(inate)?s?|addr(ess)?|in"
_MICROSECONDS = {"s": 1_000_000, "ms": 1_000, "us": 1}


class Rows(NamedTuple):
    x: np.ndarray
    y: np.ndarray
    t: np.ndarray
    p: np.ndarray
    progress: float


class Layout(NamedTuple):
    """The indices of x, y, t and p, and what their names say."""

    indices: list[int]
    named: bool
    time_unit: str | None = None
    stamped: bool = False  # written here, and so in whole microseconds


def parse_name(name: str) -> tuple[str | None, str | None]:
    """The role and the time unit in a column's name: ``("t", "ms")`` for "Time (ms)"."""
    words = [w for w in re.findall(r"[^\W_]+", name.lower()) if not re.fullmatch(_FILLER, w)]
    text = "".join(words)
    for role, spellings in _ROLES.items():
        if re.fullmatch(spellings, text) and (role != "t" or words != ["t", "s"]):
            return role, None
    for unit, spellings in _UNITS.items():
        if words[1:] and re.fullmatch(spellings, words[-1]):
            return ("t", unit) if re.fullmatch(_ROLES["t"], "".join(words[:-1])) else (None, None)
    return None, None


def layout_from_names(names: Sequence[str]) -> Layout | None:
    """None unless the names give each of x, y, t and p exactly once."""
    parsed = [parse_name(name) for name in names]
    # "row" and "column" may be a spreadsheet's numbering, so a plain x or y outranks them.
    plain = {role for name, (role, _) in zip(names, parsed, strict=True) if role == name.lower()}
    roles = [
        None if role in plain and name.lower() in ("row", "col", "column") else role
        for name, (role, _) in zip(names, parsed, strict=True)
    ]
    if any(roles.count(role) != 1 for role in "xytp"):
        return None
    indices = [roles.index(role) for role in "xytp"]
    return Layout(indices, True, parsed[indices[2]][1])


def choose_layout(
    names: Sequence[str] | None,
    width: int,
    sample: Callable[[], Sequence[np.ndarray]],
    options: TableOptions,
) -> Layout:
    """Go by the caller's word, else by the names, else accept only a plain ``t x y p``."""
    if options.columns is not None:
        if len(options.order) > width:
            raise EventFileError(f"has {width} columns, fewer than {options.columns!r} names")
        indices = [options.order.index(role) for role in "xytp"]
        if names is None or len(names) != width:
            return Layout(indices, False)
        return Layout(indices, True, parse_name(names[indices[2]])[1])
    if names is not None:
        if layout := layout_from_names(names):
            return layout
        listed = ", ".join(names)[:100]
        raise EventFileError(
            f"the names ({listed}) do not give x, y, t and p once each", columns="xytp"
        )
    if width == 4 and _is_txyp(*sample()):
        return Layout([1, 2, 0, 3], False)
    raise EventFileError(
        f"its {width} columns have no names, and are not plainly t x y p", columns="xytp"
    )


def _is_txyp(t: np.ndarray, x: np.ndarray, y: np.ndarray, p: np.ndarray) -> bool:
    def rises(values: np.ndarray) -> bool:
        return (values[1:] < values[:-1]).sum() <= len(values) // 10

    if not np.isin(p, (-1, 0, 1, 2)).all() or _has_fractions(x) or _has_fractions(y):
        return False
    rivals = [other for other in (x, y) if len(t) and rises(other) and other.max() >= t.max()]
    return _has_fractions(t) or (rises(t) and not rivals)


def _has_fractions(values: np.ndarray) -> bool:
    return values.dtype.kind == "f" and bool((np.floor(values) < values).any())


def table_source(
    format_name: str,
    size: Size | None,
    rows: Callable[[], Iterator[Rows]],
    layout: Layout,
    options: TableOptions,
    time_offset: int = 0,
) -> Source:
    """Settle the unit and the polarity's coding from the first rows, and hold the rest to them."""
    unit = options.time_unit or layout.time_unit
    fractions_are_suspect = unit is None
    off_value = None
    for first in rows():
        for name, column in zip("xytp", first[:4], strict=True):
            if column.dtype.kind not in "biuf":
                raise EventFileError(f"{name} holds {column.dtype}, not numbers")
        unit = unit or _infer_unit(first.t, layout, format_name == "text")
        # A 1 is ON beside 0 or -1, and OFF beside 2: read on until another value shows which.
        if (others := first.p[first.p != 1]).size:
            off_value = {-1: -1, 2: 1}.get(others[0].item(), 0)
            break

    def blocks() -> Iterator[Block]:
        for x, y, t, p, progress in rows():
            microseconds = _to_microseconds(t, unit or "us") + time_offset
            if fractions_are_suspect and unit == "us" and _has_fractions(t):
                raise EventFileError(
                    "has fractions among times that should be whole microseconds", time_unit="ms"
                )
            x, y = _from_origin(x, options.origin), _from_origin(y, options.origin)
            yield make_block(x, y, microseconds, _is_on(p, off_value or 0), progress)

    return Source(format_name, size, blocks, is_table=True)


def _unknown_unit(reason: str, example: str = "us") -> EventFileError:
    return EventFileError(
        f"the time unit (s, ms, us or ns) is not stated, and {reason}", time_unit=example
    )


def _infer_unit(t: np.ndarray, layout: Layout, is_text: bool) -> str:
    if layout.stamped or not np.isfinite(t).all():  # the conversion names a NaN
        return "us"
    if _has_fractions(t):
        if is_text and not layout.named and layout.indices == [1, 2, 0, 3]:
            return "s"
        # Cameras tick in microseconds, so steps this fine would be impossible in milliseconds.
        steps = np.diff(np.unique(t))
        if steps.size and np.median(steps) < 5e-4:
            return "s"
        raise _unknown_unit(f"times such as {t[-1]} fit more than one", "ms")
    if not layout.named:
        raise _unknown_unit("whole numbers with no header fit more than one")
    if t[0] >= MAX_TIME or 1e12 <= t[0] < 4e12:
        example = "ns" if t[0] >= MAX_TIME else "ms"
        raise _unknown_unit(f"{int(t[0])} looks like a date in {example}", example)
    return "us"


def _to_microseconds(t: np.ndarray, unit: str) -> np.ndarray:
    scale = _MICROSECONDS.get(unit, 1e-3)
    for value in (t.min().item(), t.max().item()):
        if not abs(value * scale) < MAX_TIME:
            raise EventFileError(f"the time {value} is not a number within 285 years of zero")
    if t.dtype.kind == "f":
        return np.rint(t.astype(np.float64) * scale).astype(np.int64)
    t = t.astype(np.int64)
    return (t + 500) // 1000 if unit == "ns" else t * scale


def _from_origin(coordinates: np.ndarray, origin: int) -> np.ndarray:
    if origin and coordinates.min() < origin:
        raise EventFileError(
            f"holds the coordinate {coordinates.min():g}, so it does not count from 1", origin=0
        )
    return coordinates - origin if origin else coordinates


def _is_on(p: np.ndarray, off_value: int) -> np.ndarray:
    on_value = 2 if off_value == 1 else 1
    on = p == on_value
    if (strange := p[~on & (p != off_value)]).size:
        raise EventFileError(
            f"the polarity {strange[0]:g} is neither {off_value} nor {on_value}; "
            "a file must keep to one of 0/1, -1/+1, 1/2 and false/true"
        )
    return on
