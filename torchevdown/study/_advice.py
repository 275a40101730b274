"""What the rows let one conclude, and no more. The first row is the reference, with all events."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

from torchevdown.study._intervals import can_separate
from torchevdown.study._rows import Row

_BY_EVENTS = attrgetter("events_kept")
_CLEARLY_FEWER = 0.85  # Settings with the same budget differ by less.


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.9995 else f"{100 * share:.3g}%"


def points(row: Row) -> str:
    change = f"{100 * row.change:+.1f}"
    if row.change_low is None:
        return change
    return f"{change} ({100 * row.change_low:+.1f} to {100 * row.change_high:+.1f})"


def tested(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows[1:] if row.change is not None]


def fewest_events(rows: Sequence[Row], tolerance: float) -> dict[str, Row | None]:
    """Each method's smallest output that is shown to stay within `tolerance` of the reference."""
    good = [row for row in _bounded(rows) if row.worst_change >= -tolerance]
    return {
        method: min((row for row in good if row.method == method), key=_BY_EVENTS, default=None)
        for method in dict.fromkeys(row.method for row in tested(rows))
    }


def frontier(rows: Sequence[Row]) -> list[Row]:
    """The rows that are more accurate than all that keep fewer events."""
    best: list[Row] = []
    for row in sorted(tested(rows), key=lambda row: (row.events_kept, -row.accuracy)):
        if not best or row.accuracy > best[-1].accuracy:
            best.append(row)
    return best


def leaders(rows: Sequence[Row]) -> dict[tuple, tuple[list[Row], list[Row]]]:
    """For each budget and factor: the rows that may be the most accurate, and those behind."""
    groups = defaultdict(list)
    for row in tested(rows):
        if row.status == "ok" and row.scores is not None:
            groups[row.budget, row.factor].append(row)
    found = {}
    for key in sorted(groups, key=lambda key: [part or 0 for part in key]):
        top = max(groups[key], key=attrgetter("accuracy"))
        behind = [row for row in groups[key] if can_separate(row.scores, top.scores)]
        if len(groups[key]) > 1:
            found[key] = [row for row in groups[key] if row not in behind], behind
    return found


def recommended(rows: Sequence[Row], tolerance: float) -> Row | None:
    return min(filter(None, fewest_events(rows, tolerance).values()), key=_BY_EVENTS, default=None)


def recommendation(rows: Sequence[Row], tolerance: float, metric: str = "accuracy") -> list[str]:
    if not tested(rows):
        return _without_accuracy(rows)
    near = f"within {100 * tolerance:g} points of {rows[0].method} ({rows[0].accuracy:.1%})"
    if (choice := recommended(rows, tolerance)) is None:
        return [
            f"The data supports no recommendation: no setting is shown to stay {near}.",
            _what_is_missing(rows, tolerance),
        ]
    lines = [
        f"Start with {_described([choice])}: the fewest events shown to stay {near}.",
        f"Its {metric} is {choice.accuracy:.1%}, a change of {points(choice)} points. Allowing for "
        f"all {len(tested(rows))} settings tried, the change is {100 * choice.worst_change:+.1f} "
        "at worst.",
    ]
    if choice.seeds == 1:
        lines.append("That is from one seed, so it leaves out the luck of training.")
    open_rows = [
        row
        for row in _bounded(rows)
        if row.events_kept < _CLEARLY_FEWER * choice.events_kept and row.change >= -tolerance
    ]
    if open_rows:
        lines.append(
            "These keep fewer events and may do as well, which more test samples or seeds would "
            f"show: {_described(open_rows)}."
        )
    return lines


def _bounded(rows: Sequence[Row]) -> list[Row]:
    return [row for row in tested(rows) if row.worst_change is not None]


def _what_is_missing(rows: Sequence[Row], tolerance: float) -> str:
    if not _bounded(rows):
        return "One number gives no interval: score each test sample, or use seeds that differ."
    best = max(_bounded(rows), key=attrgetter("worst_change"))
    if all(row.change < -tolerance for row in _bounded(rows)):
        cause = "Every setting lost more than that: try larger budgets or smaller factors."
    elif best.test_samples is None:
        cause = "There are too few seeds to tell."
    else:
        cause = (
            f"{best.test_samples} test samples are too few to tell: add samples, cross-validate, "
            "or try fewer settings."
        )
    least = math.ceil(-1000 * best.worst_change) / 1000
    return f"{cause} The smallest tolerance that any setting meets is {least:g}."


def _without_accuracy(rows: Sequence[Row]) -> list[str]:
    lines = ["No accuracy was measured, so try these on your own task."]
    usable = [
        row
        for row in rows
        if row.budget and row.status == "ok" and row.camera_correlation and (row.run_time or 0) < 1
    ]
    for budget in sorted({row.budget or 0 for row in usable}):
        group = [row for row in usable if row.budget == budget]
        top = max(row.camera_correlation for row in group)
        near = "; ".join(
            f"{row.name} ({row.camera_correlation:.2f})"
            for row in group
            if row.camera_correlation >= top - 0.02
        )
        lines.append(
            f"To keep {percent(budget)}, closest to a smaller camera on simulated scenes: {near}."
        )
    return lines


def _described(rows: Iterable[Row]) -> str:
    return "; ".join(
        f"{row.name} with {f'keep={row.budget:g}' if row.budget else 'its defaults'}, keeping "
        + percent(row.events_kept)
        for row in rows
    )
