"""Which of a table's columns are x, y, t and p."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from torchevdown.io._errors import EventFileError, NotEvents
from torchevdown.io._options import Options
from torchevdown.io._tables.units import has_fractions, parse_unit

_ROLES = {
    "x": r"xs?|col(umn)?",
    "y": r"ys?|row",
    "t": r"ts?|times?|timestamps?",
    "p": r"ps?|pols?|polarity|polarities|on|sign",
}
_FILLER = r"events?|pixels?|px|pos(ition)?|coord(inate)?s?|addr(ess)?|in"
# Those of the text files of most papers, of tonic and MVSEC, and of Metavision.
_USUAL_ORDERS = ("txyp", "xytp", "xypt")
_POLARITY_PAIRS = ((0, 1), (-1, 1), (1, 2))


class ColumnMap(NamedTuple):
    """The indices of x, y, t and p, and what their names say."""

    indices: list[int]
    named: bool
    time_unit: str | None = None
    guessed: str | None = None  # the order, if only the values gave it


def parse_name(name: str) -> tuple[str | None, str | None]:
    """The role and the time unit in a column's name: `("t", "ms")` for "Time (ms)"."""
    words = re.findall(r"[^\W_]+", re.sub(r"@\d+$", "", name).lower())  # faery writes x@640
    words = [word for word in words if not re.fullmatch(_FILLER, word)]
    text = "".join(words)
    for role, spellings in _ROLES.items():
        if re.fullmatch(spellings, text) and (role != "t" or words != ["t", "s"]):
            return role, None
    # The unit may be a word of its own or not, as in t_ms and timestampNs.
    for stem in ("timestamps", "timestamp", "times", "time", "ts", "t"):
        if text.startswith(stem) and (unit := parse_unit(text[len(stem) :])):
            return "t", unit
    return None, None


def map_from_names(names: Sequence[str]) -> ColumnMap | None:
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
    return ColumnMap(indices, True, parsed[indices[2]][1])


def names_boxes(names: Sequence[str]) -> bool:
    lower = {name.lower() for name in names}
    return {"w", "h"} <= lower or {"width", "height"} <= lower


def map_columns(
    names: Sequence[str] | None,
    width: int,
    sample: Callable[[], Sequence[np.ndarray]],
    options: Options,
) -> ColumnMap:
    """Go by the caller's word, else by the names, else by values that are in a usual order."""
    if options.columns is not None:
        if len(options.order) > width:
            raise EventFileError(f"has {width} columns, fewer than {options.columns!r} names")
        indices = [options.order.index(role) for role in "xytp"]
        if names is None or len(names) != width:
            return ColumnMap(indices, False)
        return ColumnMap(indices, True, parse_name(names[indices[2]])[1])
    if names is not None and (named := map_from_names(names)):
        return named
    columns = [_as_numbers(column) for column in sample()[:width]]
    if names is None and width == 4:
        orders = [order for order in _USUAL_ORDERS if _fits_order(columns, order)]
        if len(orders) == 1 or orders[:1] == ["txyp"]:
            return ColumnMap([orders[0].index(role) for role in "xytp"], False, None, orders[0])
    roles = [parse_name(name)[0] for name in names or [""] * width]
    if names is None:
        cause = f"its {width} columns have no names, and are not plainly {_listed(_USUAL_ORDERS)}"
    else:
        cause = f"the names ({', '.join(names)[:100]}) do not give x, y, t and p once each"
    is_near_miss = len(set(roles) - {None}) >= 3
    if names_boxes(names or ()) or not (is_near_miss or could_be_events(columns)):
        raise NotEvents(f"holds no events: {cause}")
    if width < 4:
        raise EventFileError(cause)
    if order := _likeliest_order(columns, roles):
        raise EventFileError(cause, columns=order)
    raise EventFileError(
        f"{cause}; nor do its values show the order, which the option columns gives"
    )


def could_be_events(columns: Sequence[np.ndarray]) -> bool:
    """Generous, so that a damaged recording is not passed over as labels or as an IMU's samples."""
    columns = [_as_numbers(column) for column in columns]
    if len(columns) < 4 or not len(columns[0]):
        return len(columns) >= 4
    numeric = [column for column in columns if np.isfinite(column).mean() >= 0.5]
    whole = [column for column in numeric if (column == np.rint(column)).mean() >= 0.9]
    has_polarity = any(np.isin(column, (-1, 0, 1, 2, 255)).mean() >= 0.9 for column in whole)
    return len(numeric) >= 4 and has_polarity and (len(whole) >= 3 or len(columns) == 4)


def _listed(orders: Sequence[str]) -> str:
    return " or ".join(" ".join(order) for order in orders)


def _as_numbers(column: np.ndarray) -> np.ndarray:
    is_numeric = column.dtype.kind in "biuf" and column.ndim == 1
    return column.astype(np.float64) if is_numeric else np.full(len(column), np.nan)


def _rises(values: np.ndarray) -> bool:
    return int((values[1:] < values[:-1]).sum()) <= len(values) // 10


def _is_polarity(values: np.ndarray) -> bool:
    return any(np.isin(values, pair).mean() >= 0.9 for pair in _POLARITY_PAIRS)


def _fits_order(columns: Sequence[np.ndarray], order: str) -> bool:
    x, y, t, p = (columns[order.index(role)] for role in "xytp")
    if not np.isin(p, (-1, 0, 1, 2)).all() or has_fractions(x) or has_fractions(y):
        return False
    rivals = [other for other in (x, y) if len(t) and _rises(other) and other.max() >= t.max()]
    return has_fractions(t) or (_rises(t) and not rivals)


def _likeliest_order(columns: Sequence[np.ndarray], roles: Sequence[str | None]) -> str | None:
    """Fill in the roles that the names leave open. Of two coordinates, x is taken to be first."""
    found = {role: roles.index(role) for role in "xytp" if role in roles}
    free = [
        index
        for index, column in enumerate(columns)
        if index not in found.values() and len(column) and np.isfinite(column).all()
    ]
    if len(free) > 4 - len(found):  # Pass over row numbers and labels.
        free = [index for index in free if not np.isin(np.diff(columns[index]), 1).all()]
        free = [index for index in free if np.ptp(columns[index])]
    if "p" not in found and (polar := [index for index in free if _is_polarity(columns[index])]):
        found["p"] = polar[-1] if len(columns) == 4 else polar[0]
        free = [index for index in free if index not in (polar if len(free) > 4 else [found["p"]])]
    if "t" not in found and free:
        marks = [(has_fractions(c := columns[index]), _rises(c), c.max()) for index in free]
        found["t"] = free.pop(marks.index(max(marks)))
    missing = [role for role in "xy" if role not in found]
    if "p" not in found or "t" not in found or (missing and len(missing) != len(free)):
        return None
    found.update(zip(missing, free, strict=False))
    by_index = {index: role for role, index in found.items()}
    return "".join(by_index.get(index, "_") for index in range(max(by_index) + 1))
