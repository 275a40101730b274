"""`Funnel` and `EventCount` as torch operations on whole recordings, for events on a GPU.

Each output of these two is an input event moved to its cell. So a method only has to choose.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from torchevdown._checks import check_events, extent
from torchevdown._events import FIELDS, Columns, Events
from torchevdown._geometry import Geometry
from torchevdown._grid import Grid
from torchevdown._kernels.event_count import TOLERANCE

# From the keys `cell << 1 | on` and the times of sorted events, the input behind each output.
Choice = Callable[[Grid, Tensor, Tensor], Tensor]


def downscale(events: Events, geometry: Geometry, choose: Choice | None) -> Events | None:
    """Takes events that are not empty. If one is bad it returns None, and the CPU says why."""
    given = [getattr(events, name).detach() for name in FIELDS]
    x, y, t, p = fields = [field.long() for field in given]
    faults = [
        _is_changed(*pair) for pair in zip(given, fields, strict=True) if _can_change(pair[0])
    ]
    bounds = [bound for field in fields for bound in field.aminmax()]
    summary = torch.stack([*bounds, p.all(), (t[1:] < t[:-1]).any(), *faults]).tolist()
    has_no_zero, is_unsorted, *was_changed = summary[8:]
    # Three events that break every rule that the whole recording breaks.
    extremes = Columns(*np.reshape(summary[:8], (4, 2))[:, [0, 1, 1]])
    extremes.p[2] *= has_no_zero
    grid = geometry.grid_for(geometry.sensor_size or extent(extremes))
    try:
        check_events(extremes, grid.sensor_size)
    except ValueError:
        return None
    if any(was_changed):
        return None

    column_of, row_of, _ = _tables(grid, t.device)
    fields[:2] = column_of[x], row_of[y]
    if grid.crop is not None:
        fields = _taken(fields, _places((fields[0] | fields[1]) >= 0))
    if is_unsorted:
        fields = _taken(fields, fields[2].argsort(stable=True))
    if choose is not None and len(fields[0]):
        x, y, t, p = fields
        fields = _taken(fields, choose(grid, (y * grid.width + x) * 2 + (p > 0), t))
    # Otherwise a field that is already int64 would be the caller's own tensor.
    pairs = zip(fields, given, strict=True)
    return Events(*(new.to(old.dtype, copy=choose is None) for new, old in pairs))


def first_of_each(grid: Grid, keys: Tensor, times: Tensor) -> Tensor:
    """The events that repeat no earlier one."""
    keys, order = keys.sort(stable=True)
    is_first = torch.empty_like(keys, dtype=torch.bool)
    is_first[order] = _is_new(keys) | _is_new(times[order])
    return _places(is_first)


def crossings(grid: Grid, keys: Tensor, times: Tensor, threshold: float) -> Tensor:
    """The events that make an `EventCount` cell fire, once for each time that it does.

    A cell's reference lies on one of the two thresholds around its net count: on the one that the
    count reached last. That needs a running sum, but no loop over the events.
    """
    cells, order = (keys >> 1).sort(stable=True)
    rises, is_start = (keys[order] & 1) * 2 - 1, _is_new(cells)
    before = rises.cumsum(0) - rises
    before -= before[_places(is_start)][is_start.cumsum(0) - 1]
    # Mirrored for an OFF event, so that every event goes up by one.
    before, steps = (before * rises).double(), _tables(grid, keys.device)[2][cells] * threshold
    reached = ((before + 1 + TOLERANCE) / steps).floor()
    touching = _places(reached > ((before + TOLERANCE) / steps).floor())
    references = (reached[touching] * rises[touching]).long()
    previous = references.roll(1) * ~_is_new(cells[touching])
    fired = order[touching].repeat_interleave((references - previous).abs())
    fired = fired[keys[fired].argsort()]
    return fired[times[fired].argsort(stable=True)]


@lru_cache(maxsize=16)
def _tables(grid: Grid, device: torch.device) -> tuple[Tensor, ...]:
    """In 32 bits, which hold every key and halve the passes of a sort."""
    tables = grid.column_of.astype(np.int32), grid.row_of.astype(np.int32), grid.areas * 1.0
    return tuple(torch.from_numpy(table).to(device) for table in tables)


def _can_change(field: Tensor) -> bool:
    return field.is_floating_point() or field.dtype == torch.uint64


def _is_changed(field: Tensor, as_int64: Tensor) -> Tensor:
    return (as_int64 != field if field.is_floating_point() else as_int64 < 0).any()


def _is_new(values: Tensor) -> Tensor:
    is_new = torch.ones_like(values, dtype=torch.bool)
    torch.ne(values[1:], values[:-1], out=is_new[1:])
    return is_new


def _places(mask: Tensor) -> Tensor:
    return mask.nonzero().view(-1)


def _taken(fields: list[Tensor], places: Tensor) -> list[Tensor]:
    return [field[places] for field in fields]
