"""Made-up events, and ways to compare events."""

from collections import Counter

import numpy as np

from tests.recordings import TONIC_DTYPE


def events_of(rows, dtype=TONIC_DTYPE):
    """From `(x, y, t, p)` rows."""
    events = np.zeros(len(rows), dtype)
    for name, column in zip("xytp", zip(*rows, strict=True), strict=False):
        events[name] = column
    return events


def random_events(count, size, duration, seed=0, dtype=TONIC_DTYPE):
    """Polarity drifts over time and space, so that levels wander and every method fires."""
    rng = np.random.default_rng(seed)
    events = np.zeros(count, dtype)
    x, t = rng.integers(0, size[0], count), np.sort(rng.integers(0, duration, count))
    events["x"], events["y"], events["t"] = x, rng.integers(0, size[1], count), t
    events["p"] = rng.random(count) < 0.5 + 0.45 * np.sin(9 * t / duration + x / 5)
    return events


def rows_of(events):
    columns = events["x"], events["y"], events["t"], events["p"] > 0
    return list(zip(*(column.astype(np.int64).tolist() for column in columns), strict=True))


def in_output_order(rows):
    return sorted(rows, key=lambda row: (row[2], row[1], row[0], row[3]))


def share_matched(wanted, got, tolerance=0):
    """The share of `wanted` that has a spike of its own in `got`, up to one `tolerance` away."""
    left, missed = Counter(rows_of(got)), rows_of(wanted)
    for shift in (0, -tolerance, tolerance):
        trying, missed = missed, []
        for x, y, t, p in trying:
            if left[x, y, t + shift, p]:
                left[x, y, t + shift, p] -= 1
            else:
                missed.append((x, y, t, p))
    return 1 - len(missed) / len(wanted)


def through_stream(down, chunks):
    stream = down.stream()
    return np.concatenate([*(stream.push(chunk) for chunk in chunks), stream.flush()])


def merged(*recordings):
    events = np.concatenate(recordings)
    return events[np.argsort(events["t"], kind="stable")]


def pixel_firing(x, y, rate, duration, is_regular=True):
    """ON events of one pixel, `rate` a second."""
    events = np.zeros(rate * duration // 10**6, TONIC_DTYPE)
    times = np.random.default_rng([x, y]).integers(0, duration, len(events))
    events["t"] = np.arange(len(events)) * 10**6 // rate if is_regular else np.sort(times)
    events["x"], events["y"], events["p"] = x, y, True
    return events
