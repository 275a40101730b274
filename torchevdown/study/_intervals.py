"""95% intervals over test samples. A sample's score is the share of the seeds that got it right.

The seeds saw the same samples, so more of them never count as more samples.
"""

import math
from typing import NamedTuple

import numpy as np

_Z = 1.96


class Estimate(NamedTuple):
    value: float
    low: float
    high: float


def accuracy(scores: np.ndarray) -> Estimate:
    """With Wilson's interval."""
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
