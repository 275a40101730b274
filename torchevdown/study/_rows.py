"""A study's table, and the files that hold it."""

import csv
import json
import os
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np

from torchevdown._atomic import replacing, write_text

_FORMAT_VERSION = 1


@dataclass(eq=False)
class Row:
    """One method at one factor and budget. Made by a study.

    A measure that was not taken is `None`.
    The fields are the columns of `results.csv`, which docs/study.md describes, and `scores`: for
    each test sample, its mean score over the seeds.
    """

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
    emptied: Any = None
    seeds: int | None = None
    seed_deviation: Any = None
    worst_change: Any = None
    scores: Any = field(default=None, repr=False)

    @property
    def name(self) -> str:
        size = f"at factor {self.factor}" if self.factor else f"at {self.output_size}"
        return f"{self.method} {size}"


@dataclass(eq=False)
class Results:
    """What a study found.

    Attributes:
        data: The name of the data.
        classifier: What the accuracy is from, or `None` if there is none.
        recommendation: The sentences at the top of the report.
        rows: One for each setting. The first is the reference, with all events.
    """

    data: str
    classifier: str | None
    recommendation: list[str]
    rows: list[Row]


def load_results(path: str | os.PathLike[str]) -> Results:
    """Read what a study found.

    Args:
        path: The study's folder, or its `results.json`.

    Returns:
        The results. Those of version 0.1.0 name no classifier and hold no recommendation.

    Raises:
        FileNotFoundError: If there is no such file.
        ValueError: If it is not a study's, or is from a newer version.
    """
    path = Path(path, "results.json") if Path(path).is_dir() else Path(path)
    try:
        stored = json.loads(path.read_bytes())
        if stored["format_version"] != _FORMAT_VERSION:
            raise ValueError(f"{path} is from a newer version; upgrade torchevdown to read it")
        data, rows = stored["data"], [Row(**record) for record in stored["rows"]]
    except (json.JSONDecodeError, LookupError, TypeError) as error:
        raise ValueError(f"{path} is not the results.json of a study") from error
    for row in rows:
        row.scores = None if row.scores is None else np.array(row.scores)
    return Results(data, stored.get("classifier"), stored.get("recommendation", []), rows)


def write_results(folder: Path, results: Results) -> None:
    head = {"format_version": _FORMAT_VERSION, "data": results.data}
    classifier = {"classifier": results.classifier}
    columns = [each.name for each in fields(Row) if each.repr]
    records = [{name: getattr(row, name) for name in columns} for row in results.rows]
    with (
        replacing(folder / "results.csv") as unfinished,
        unfinished.open("w", newline="", encoding="utf-8") as file,
    ):
        writer = csv.writer(file)
        writer.writerow([*head, *columns, *classifier])
        writer.writerows(map(_inert, (head | record | classifier).values()) for record in records)
    for record, row in zip(records, results.rows, strict=True):
        record["scores"] = None if row.scores is None else row.scores.tolist()
    whole = head | classifier | {"recommendation": results.recommendation, "rows": records}
    write_text(folder / "results.json", json.dumps(whole) + "\n")


def _inert(value: Any) -> Any:
    """A spreadsheet would run a name that looks like a formula."""
    is_formula = isinstance(value, str) and value.startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else value
