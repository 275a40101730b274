"""A study's outcomes as one row for each setting, and the files that hold them."""

import csv
import json
from dataclasses import dataclass, field, fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from torchevdown.atomic import replacing, write_text
from torchevdown.study import _intervals as intervals
from torchevdown.study._plan import Setting
from torchevdown.study._work import Study

FORMAT_VERSION = 1
# A budget is met on training samples, so other samples may miss it by this share of it.
_BUDGET_SLACK = 0.15


@dataclass(eq=False)
class Row:
    """A measure that was not taken is `None`. docs/study.md describes each."""

    method: str
    factor: int | None
    budget: float | None
    swept_weight: float | None = None
    status: str = "ok"
    output_size: str | None = None
    events_kept: Any = None
    events_per_sample: Any = None
    density: Any = None
    density_deviation: Any = None
    synaptic_operations: Any = None
    camera_correlation: Any = None
    run_time: Any = None
    test_samples: int | None = None
    accuracy: Any = None
    accuracy_low: Any = None
    accuracy_high: Any = None
    change: Any = None
    change_low: Any = None
    change_high: Any = None
    note: str = ""
    downscaler: str | None = None
    scores: Any = field(default=None, repr=False)

    @property
    def name(self) -> str:
        size = f"at factor {self.factor}" if self.factor else f"at {self.output_size}"
        return f"{self.method} {size}"

    def plain(self) -> dict[str, Any]:
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


def collect(study: Study) -> list[Row]:
    """In the order of the study's settings, so full resolution is first."""
    rows = [_row(study, setting) for setting in study.settings]
    for row in rows:
        if row.scores is not None and rows[0].scores is not None:
            change = intervals.difference(row.scores, rows[0].scores)
            row.change, row.change_low, row.change_high = change
    return rows


def _row(study: Study, setting: Setting) -> Row:
    weight = setting.config["weight"] if setting.in_weight_sweep else None
    row_of = partial(Row, setting.label, setting.factor, setting.budget, weight)
    outcomes: Any = [task.read() for task in (study.measurement(setting), *study.runs(setting))]
    for outcome in filter(None, outcomes):
        if "unreachable" in outcome:
            return row_of(status="unreachable", note=outcome["unreachable"])
    if None in outcomes:
        return row_of(status="unfinished")
    measured, *runs = outcomes
    row = row_of(**measured, **study.timing(setting).read() or {})
    if runs:
        hits = np.concatenate([np.equal(run["labels"], run["predictions"]) for run in runs])
        row.scores = hits.reshape(len(study.seeds), -1).mean(axis=0)
        row.test_samples = len(row.scores)
        row.accuracy, row.accuracy_low, row.accuracy_high = intervals.accuracy(row.scores)
        # From the samples that the accuracy is from.
        sizes = [run["test_samples"] for run in runs]
        row.events_kept = float(np.average([run["events_kept"] for run in runs], weights=sizes))
    if row.budget and abs(row.events_kept / row.budget - 1) > _BUDGET_SLACK:
        row.status = "off budget"
    return row


def write_tables(folder: Path, title: str, rows: list[Row]) -> None:
    head = {"format_version": FORMAT_VERSION, "data": title}
    with (
        replacing(folder / "results.csv") as unfinished,
        unfinished.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(head | rows[0].plain())
        writer.writerows(map(_inert, (head | row.plain()).values()) for row in rows)
    records = [
        row.plain() | {"scores": None if row.scores is None else row.scores.tolist()}
        for row in rows
    ]
    write_text(folder / "results.json", json.dumps(head | {"rows": records}) + "\n")


def _inert(value: Any) -> Any:
    """A spreadsheet would run a name that looks like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
