"""95% intervals, from scores `[seeds, test samples]`, or `[seeds]` where a seed gives one number.

The seeds saw the same samples, so more of them never count as more samples.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtri, stdtrit

_Z = 1.96
_RISK = 0.05


class Estimate(NamedTuple):
    """`low` and `high` are `None` where a single number is all there is."""

    value: float
    low: Any = None
    high: Any = None


def level(scores: np.ndarray) -> Estimate:
    if scores.ndim == 2:
        return accuracy(scores.mean(axis=0))
    return _over_seeds(float(scores.mean()), [scores])


def change(scores: np.ndarray, reference: np.ndarray) -> Estimate:
    if scores.ndim == 2:
        return difference(scores.mean(axis=0), reference.mean(axis=0))
    return _over_seeds(float(scores.mean() - reference.mean()), [scores, reference])


def worst_change(scores: np.ndarray, reference: np.ndarray, comparisons: int) -> float | None:
    """A lower bound that holds for all of `comparisons` settings at once, with 95% confidence.

    Each gets an equal part of the risk (Bonferroni), so the luckiest of many gains nothing. With
    several seeds, it also covers the luck of training.
    """
    confidence, sides = 1 - _RISK / comparisons, [scores, reference]
    if scores.ndim == 1:
        return _over_seeds(float(scores.mean() - reference.mean()), sides, confidence).low
    value, low, high = change(scores, reference)
    error = math.hypot((high - low) / (2 * _Z), _seed_error(sides))
    return min(value, (low + high) / 2) - float(ndtri(confidence)) * error


def seed_deviation(scores: np.ndarray) -> float | None:
    """The standard deviation of the seeds' accuracies."""
    by_seed = scores.reshape(len(scores), -1).mean(axis=1)
    return float(by_seed.std(ddof=1)) if len(by_seed) > 1 else None


def accuracy(scores: np.ndarray) -> Estimate:
    """With Wilson's interval, from a score for each sample."""
    count, share = len(scores), float(scores.mean())
    centre = share * count + _Z**2 / 2
    reach = _Z * math.sqrt(share * (1 - share) * count + _Z**2 / 4)
    low, high = ((centre + sign * reach) / (count + _Z**2) for sign in (-1, 1))
    return Estimate(share, max(0.0, min(low, share)), min(1.0, max(high, share)))


def difference(scores: np.ndarray, others: np.ndarray) -> Estimate:
    """Paired by sample. One more win for each side keeps the interval honest on few samples."""
    padded = np.append(scores - others, (1, -1))
    centre, reach = float(padded.mean()), _Z * float(padded.std()) / math.sqrt(len(padded))
    return Estimate(float((scores - others).mean()), centre - reach, centre + reach)


def can_separate(scores: np.ndarray, others: np.ndarray) -> bool:
    _, low, high = difference(scores, others)
    return low > 0 or high < 0


def _seed_error(sides: list[np.ndarray]) -> float:
    return math.sqrt(sum((seed_deviation(side) or 0) ** 2 / len(side) for side in sides))


def _over_seeds(value: float, sides: list[np.ndarray], quantile: float = 1 - _RISK / 2) -> Estimate:
    """Student's interval. Seeds that agree exactly say nothing about the spread."""
    freedom, error = min(map(len, sides)) - 1, _seed_error(sides)
    if freedom == 0 or error < 1e-12:
        return Estimate(value)
    reach = float(stdtrit(freedom, quantile)) * error
    return Estimate(value, value - reach, value + reach)
