"""What the rows let one conclude, and no more. The first row is full resolution."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from operator import attrgetter

from torchevdown.study._intervals import can_separate
from torchevdown.study._results import Row

_BY_EVENTS = attrgetter("events_kept")


def percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.9995 else f"{100 * share:.3g}%"


def points(row: Row) -> str:
    return f"{100 * row.change:+.1f} ({100 * row.change_low:+.1f} to {100 * row.change_high:+.1f})"


def tested(rows: Sequence[Row]) -> list[Row]:
    return [row for row in rows[1:] if row.change is not None]


def fewest_events(rows: Sequence[Row], tolerance: float) -> dict[str, Row | None]:
    """Each method's smallest output whose accuracy is within `tolerance` of full resolution."""
    good = [row for row in tested(rows) if row.change >= -tolerance - 1e-9]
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
        if row.status == "ok":
            groups[row.budget, row.factor].append(row)
    found = {}
    for key in sorted(groups, key=lambda key: [part or 0 for part in key]):
        top = max(groups[key], key=attrgetter("accuracy"))
        behind = [row for row in groups[key] if can_separate(row.scores, top.scores)]
        if len(groups[key]) > 1:
            found[key] = [row for row in groups[key] if row not in behind], behind
    return found


def recommendation(rows: Sequence[Row], tolerance: float) -> list[str]:
    if not tested(rows):
        return _without_accuracy(rows)
    near = f"within {100 * tolerance:g} points of full resolution ({rows[0].accuracy:.1%})"
    if good := list(filter(None, fewest_events(rows, tolerance).values())):
        choice = min(good, key=_BY_EVENTS)
        lines = [f"Start with {_described([choice])}: the fewest events measured {near}."]
    else:
        choice = frontier(rows)[-1]
        lines = [f"Nothing stays {near}. The highest measured is {_described([choice])}."]
    lines.append(f"Its accuracy is {choice.accuracy:.1%}, a change of {points(choice)} points.")
    if good and choice.change_low < -tolerance:
        lines.append(f"{choice.test_samples} test samples cannot rule out a larger loss.")
    rivals = [
        row
        for row in tested(rows)
        if row is not choice
        and row.events_kept <= 1.15 * choice.events_kept
        and not can_separate(row.scores, choice.scores)
    ]
    if rivals:
        lines.append(
            "The intervals cannot separate it from these, which keep about as many events or "
            f"fewer: {_described(rivals)}."
        )
    return lines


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
