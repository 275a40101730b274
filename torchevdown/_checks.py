"""Say what is wrong with events that a compiled loop turned down, or put them in order."""

from typing import NoReturn

import numpy as np

from torchevdown._events import LATEST_TIME, Columns
from torchevdown._grid import LONGEST_SIDE, Size, as_sensor_size

# In microseconds. Events that all miss a clip by more are on another clock, as a camera's are.
CLOCK_SLACK = 2_000_000


def checked_and_sorted(columns: Columns, sensor_size: Size) -> Columns:
    """Non-empty events in time order, ties as they came."""
    check_events(columns, sensor_size)
    if (columns.t[1:] >= columns.t[:-1]).all():
        return columns
    return columns.select(np.argsort(columns.t, kind="stable"))


def check_events(columns: Columns, sensor_size: Size) -> None:
    """Raise an error that names the first fault in non-empty events."""
    width, height = sensor_size
    for name, values, side in (("x", columns.x, width), ("y", columns.y, height)):
        if values.min() < 0 or int(values.max()) >= side:
            index = int(((values < 0) | (values >= side)).argmax())
            raise ValueError(
                f"event {index} has {name} = {values[index]}, outside the {width}x{height} sensor; "
                "check that sensor_size is (width, height) and that coordinates start at 0"
            )
    lowest, highest = int(columns.p.min()), int(columns.p.max())
    if lowest < -1 or highest > 1 or (lowest == -1 and not columns.p.all()):
        refuse_polarities(np.unique(columns.p).tolist())
    for time in (columns.t.min(), columns.t.max()):
        check_time(int(time))


def refuse_polarities(values: list[int]) -> NoReturn:
    raise ValueError(
        f"p holds {', '.join(map(str, values[:6]))}, but must be bool, 0/1 or -1/+1; set it to "
        "`p == on`, where `on` is the value that means brighter"
    )


def check_time(time: int) -> None:
    if abs(time) > LATEST_TIME:
        raise ValueError(
            f"the time {time} is past the limit of 2**61 microseconds; check that t is in "
            "microseconds, or subtract its origin"
        )


def extent(columns: Columns) -> Size:
    """The smallest sensor that holds the events."""
    sides = [max(int(values.max(initial=0)), 0) + 1 for values in (columns.x, columns.y)]
    # An absurd coordinate is then reported as outside the sensor.
    return as_sensor_size([min(side, LONGEST_SIDE) for side in sides])
