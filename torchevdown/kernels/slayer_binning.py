"""Events to binary spikes in steps of time."""

import numpy as np
from numba import njit

STEP_US = 1000


@njit(cache=True, nogil=True)
def first_bad_event(fields: np.ndarray, width: int, height: int) -> int:
    """The first column of `fields` (rows x, y, t, p) that `bin_events` cannot take, or -1."""
    for i in range(fields.shape[1]):
        x, y, t, p = fields[0, i], fields[1, i], fields[2, i], fields[3, i]
        if not (0 <= x < width and 0 <= y < height and t >= 0 and -1 <= p <= 1):
            return i
    return -1


@njit(cache=True, nogil=True)
def bin_events(
    fields: np.ndarray, width: int, height: int, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets [steps + 1] and channels-last indices of the spikes of checked events, in any order."""
    x, y, t, p = fields[0], fields[1], fields[2], fields[3]
    ends = np.zeros(steps + 2, np.int64)
    for i in range(t.size):
        if t[i] < steps * STEP_US:
            ends[t[i] // STEP_US + 2] += 1
    ends = np.cumsum(ends)
    indices = np.empty(ends[-1], np.int32)
    for i in range(t.size):
        if t[i] < steps * STEP_US:
            slot = t[i] // STEP_US + 1
            indices[ends[slot]] = (y[i] * width + x[i]) * 2 + (p[i] > 0)
            ends[slot] += 1

    offsets = np.zeros(steps + 1, np.int64)
    last_step = np.full(height * width * 2, -1, np.int32)
    count = 0
    for step in range(steps):
        for i in range(ends[step], ends[step + 1]):
            neuron = indices[i]
            indices[count] = neuron
            count += last_step[neuron] != step
            last_step[neuron] = step
        offsets[step + 1] = count
    return offsets, indices[:count]
