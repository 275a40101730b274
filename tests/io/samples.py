"""Seeded events, and the checks that the tests of every format share."""

import warnings

import numpy as np
import pytest

from tests.recordings import TONIC_DTYPE
from torchevdown.io import EventFileError, EventFileWarning, read

SIZE = (64, 48, 2)
EPOCH = 1_700_000_000_123_457


def random_events(count=500, size=SIZE, start=0, seed=0):
    """Sorted events, the last of them in the sensor's far corner."""
    rng = np.random.default_rng(seed)
    events = np.empty(count, TONIC_DTYPE)
    events["x"], events["y"] = rng.integers(0, size[:2], (count, 2)).T
    events["x"][-1:], events["y"][-1:] = size[0] - 1, size[1] - 1
    events["t"] = start + np.cumsum(rng.integers(0, 40, count))
    events["p"] = rng.random(count) < 0.5
    return events


def columns(events):
    return (events[name].astype(np.int64) for name in "xytp")


def assert_same(actual, expected):
    for name in "xytp":
        np.testing.assert_array_equal(actual[name], expected[name], err_msg=name)


def assert_reads(path, expected, loss=None, **options):
    """`loss` is what the warning and a note must say. Without it there must be no warning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", EventFileWarning)
        recording = read(path, **options)
    reports = [str(each.message) for each in caught if each.category is EventFileWarning]
    assert [loss in report for report in reports] == [True] * bool(loss) if loss else not reports
    assert not loss or any(loss in note for note in recording.notes)
    assert recording.events.dtype == TONIC_DTYPE
    assert_same(recording.events, expected)
    return recording


def assert_refused(path, cause, **options):
    with pytest.raises(EventFileError) as caught:
        read(path, **options)
    name, _, message = str(caught.value).partition(": ")
    assert name == str(path)
    assert cause in message
    assert "\n" not in message
    return caught.value


def assert_hint_works(path, expected, option, cause="", **options):
    """The file is refused with one remedy, for `option`, which then gives the right events."""
    remedies = assert_refused(path, cause, **options).remedies
    assert list(remedies) == [option]
    return assert_reads(path, expected, **{**options, **remedies})


def save_hdf5(path, arrays, attributes=(), **options):
    """`attributes` maps the path of a group or an array to its attributes."""
    import h5py

    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file.create_dataset(name, data=values, **(options if np.ndim(values) else {}))
        for name, values in dict(attributes).items():
            file[name].attrs.update(values)
    return path


def arrays_of(events, prefix="", **changes):
    arrays = {**dict(zip("xytp", columns(events), strict=True)), **changes}
    return {prefix + name: values for name, values in arrays.items()}
