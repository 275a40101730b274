"""Events to binary spikes in steps of time."""

import numpy as np

from torchevdown._kernels.compiler import kernel

STEP_US = 1000


@kernel
def are_valid(fields: np.ndarray, width: int, height: int) -> bool:
    """Whether `bin_events` can take `fields`, whose int64 rows are x, y, t and p."""
    valid = True
    for i in range(fields.shape[1]):
        x, y, t, p = fields[0, i], fields[1, i], fields[2, i], fields[3, i]
        valid &= (x >= 0) & (x < width) & (y >= 0) & (y < height) & (t >= 0) & (p >= -1) & (p <= 1)
    return valid


@kernel
def _sort_by_step(fields: np.ndarray, width: int, ends: np.ndarray, indices: np.ndarray) -> None:
    """A counting sort, which leaves step `k` in `indices[ends[k] : ends[k + 1]]`."""
    x, y, t, p = fields[0], fields[1], fields[2], fields[3]
    duration = (ends.size - 2) * STEP_US
    for i in range(t.size):
        if t[i] < duration:
            ends[t[i] // STEP_US + 2] += 1
    for k in range(1, ends.size):
        ends[k] += ends[k - 1]
    for i in range(t.size):
        if t[i] < duration:
            slot = t[i] // STEP_US + 1
            indices[ends[slot]] = (y[i] * width + x[i]) * 2 + (p[i] > 0)
            ends[slot] += 1


@kernel
def _drop_repeats(offsets: np.ndarray, indices: np.ndarray, last_step: np.ndarray) -> None:
    start = count = 0
    for step in range(1, offsets.size):
        for i in range(start, offsets[step]):
            neuron = indices[i]
            indices[count] = neuron
            count += last_step[neuron] != step
            last_step[neuron] = step
        start, offsets[step] = offsets[step], count


def bin_events(
    fields: np.ndarray, width: int, height: int, steps: int
) -> tuple[np.ndarray, np.ndarray]:
    """Offsets [steps + 1] and channels-last indices, from valid events in any order."""
    ends, indices = np.zeros(steps + 2, np.int64), np.empty(fields.shape[1], np.int32)
    _sort_by_step(fields, width, ends, indices)
    offsets = ends[:-1]
    _drop_repeats(offsets, indices, np.zeros(height * width * 2, np.int32))
    return offsets, indices[: offsets[-1]]
