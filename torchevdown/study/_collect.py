"""From a study's outcomes to one row for each setting."""

from functools import partial
from typing import Any

import numpy as np

from torchevdown.study import _intervals as intervals
from torchevdown.study._plan import Setting
from torchevdown.study._rows import Row
from torchevdown.study._work import Study

# A budget is met on training samples, so other samples may miss it by this share of it.
_BUDGET_SLACK = 0.15


def collect(study: Study) -> list[Row]:
    """In the order of the study's settings, so the reference is first."""
    rows, scores = zip(*(_row(study, setting) for setting in study.settings), strict=True)
    compared = [(row, own) for row, own in zip(rows, scores, strict=True) if own is not None]
    if scores[0] is not None:
        for row, own in compared:
            row.change, row.change_low, row.change_high = intervals.change(own, scores[0])
            if row is not rows[0]:
                row.worst_change = intervals.worst_change(own, scores[0], len(compared) - 1)
    return list(rows)


def _row(study: Study, setting: Setting) -> tuple[Row, np.ndarray | None]:
    """Also its scores: `[seeds, test samples]`, or `[seeds]` where a seed gave one number."""
    weight = setting.config["weight"] if setting.in_weight_sweep else None
    row_of = partial(Row, setting.label, setting.factor, setting.budget, weight)
    outcomes: Any = [task.read() for task in (study.measurement(setting), *study.runs(setting))]
    for outcome in filter(None, outcomes):
        if "unreachable" in outcome:
            return row_of(status="unreachable", note=outcome["unreachable"]), None
    if None in outcomes:
        return row_of(status="unfinished"), None
    measured, *runs = outcomes
    row, scores = row_of(**measured, **study.timing(setting).read() or {}), None
    if runs:
        row.seeds = len(setting.seeds)
        if "scores" in runs[0]:
            scores = np.array([run["scores"] for run in runs])
        else:
            hits = np.concatenate([np.equal(run["labels"], run["predictions"]) for run in runs])
            scores = hits.reshape(row.seeds, -1).astype(float)
            # From the samples that the accuracy is from.
            sizes = [run["test_samples"] for run in runs]
            row.events_kept = float(np.average([run["events_kept"] for run in runs], weights=sizes))
            row.emptied = sum(run["emptied_samples"] for run in runs) / sum(sizes)
        if scores.ndim == 2:
            row.scores, row.test_samples = scores.mean(axis=0), scores.shape[1]
        row.accuracy, row.accuracy_low, row.accuracy_high = intervals.level(scores)
        row.seed_deviation = intervals.seed_deviation(scores)
    if row.budget and abs(row.events_kept / row.budget - 1) > _BUDGET_SLACK:
        row.status = "off budget"
    return row, scores
