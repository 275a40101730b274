"""The study from Python, for people with a training loop or a detector of their own."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from torchevdown._arguments import whole_number
from torchevdown._downscalers import Downscaler
from torchevdown.study._report import write_report
from torchevdown.study._rows import Results
from torchevdown.study._scorers import FunctionScorer
from torchevdown.study._source import of_samples
from torchevdown.study._work import Study
from torchevdown.training._settings import config_defaults


def compare_methods(
    samples: Any,
    score: Callable[..., Any],
    sensor_size: Sequence[int],
    *,
    folder: str | os.PathLike[str] = "outputs/study-compare",
    methods: Sequence[str | Mapping[str, Any]] = ("adaptive", "event_count", "funnel_random"),
    factors: Sequence[int] = (4,),
    budgets: Sequence[float] = (0.01, 0.025, 0.05),
    seeds: Sequence[int] | None = None,
    reference_factor: int = 1,
    tolerance: float = 0.02,
    data_name: str = "your samples",
    classifier: str | None = None,
    metric: str = "accuracy",
    most_samples: int = 200,
    resume: bool = False,
) -> Results:
    """Calibrate each method, score it with your function, and write the study's report.

    Args:
        samples: Training recordings to calibrate and measure on: a list, a data set or an iterable,
            of recordings or of `(events, label)` pairs.
        score: Called as `score(downscaler)`, first with all events and then for each setting. It
            returns a number from 0 to 1 for each test sample, in the same order each time, such as
            whether it was classified correctly. It may instead return one number, such as a
            detector's mAP; intervals then come from the `seeds`.
        sensor_size: `(width, height)` or `(width, height, 2)`.
        folder: Where `report.html`, `results.csv` and the figures go.
        methods: Names or entries, as in the `methods` of `torchevdown study`.
        factors: Each method is scored at each.
        budgets: Shares of the events. Each method is scored at its default and at each of these.
        seeds: If given, the call is `score(downscaler, seed)`, once for each.
        reference_factor: The settings are compared with all events, funnelled by this factor.
        tolerance: The loss that the recommendation accepts: 0.02 is 2 points.
        data_name: What the report calls the data.
        classifier: What the report calls your model. By default, the name of `score`.
        metric: What the report calls the score.
        most_samples: How many of `samples` are used, spread evenly over a list or data set.
        resume: Reuse the scores in `folder` from a call with the same samples, `classifier` and
            `metric`. Leave it off after changing your model, since that cannot be detected.

    Returns:
        The table and the recommendation.

    Raises:
        ValueError: If a setting or a sample is wrong, or `score` returns something else.
        TypeError: If a sample is not events.
        FileExistsError: If the report would replace a file that no study wrote.

    Example:
        >>> def score(down):
        ...     model = train(training_set, down)
        ...     return [model.predict(down(events)) == label for events, label in test_set]
        >>> compare_methods(training_set, score, (128, 128)).recommendation  # doctest: +SKIP
    """
    count = whole_number("most_samples", most_samples, 1, 10**6)
    source = of_samples(samples, sensor_size, data_name, count)

    def seeded(downscaler: Downscaler, seed: int) -> Any:
        return score(downscaler) if seeds is None else score(downscaler, seed)

    name = classifier or f"your function {getattr(score, '__name__', type(score).__name__)}"
    config = config_defaults("study") | {
        "folder": os.fspath(folder),
        "methods": _as_config(methods),
        "factors": _as_config(factors),
        "budgets": _as_config(budgets),
        "seeds": [0] if seeds is None else _as_config(seeds),
        "reference_factor": reference_factor,
        "tolerance": tolerance,
        "measured_factors": [],
        "weight_sweep": {"factor": 1, "multiples": []},
        "camera_scenes": 0,
    }
    study = Study(config, source, FunctionScorer(seeded, source, name, metric))
    if not resume:
        for setting in study.settings:
            for task in study.runs(setting):
                task.forget()
    study.work()
    study.time(again=False)
    return write_report(study)


def _as_config(value: Any) -> Any:
    """With the lists and plain numbers that a YAML file would give."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: _as_config(each) for key, each in value.items()}
    if isinstance(value, Sequence) and not isinstance(value, str):
        return [_as_config(each) for each in value]
    return value
