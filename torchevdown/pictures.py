"""Pictures of a recording beside downscaled versions of it. They need no display and no pyplot."""

from __future__ import annotations

import base64
import io
import math
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, BinaryIO, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from PIL import Image

from torchevdown._arguments import whole_number
from torchevdown._checks import check_events, extent
from torchevdown._events import LATEST_TIME, EventFormat, Events
from torchevdown._grid import Size, as_sensor_size
from torchevdown.io._excerpts import events_between

if TYPE_CHECKING:
    from torchevdown.methods import Method

__all__ = ["Animation", "animate", "compare", "draw_events"]

ON_COLOUR, OFF_COLOUR, BOX_COLOUR = "#d95f02", "#1f5fa8", "#00803c"
# Labels come about 20 times a second, so a box stays for this many microseconds after its time.
BOX_LIFETIME = 50_000
# Methods also get this many microseconds on each side of what is shown, to settle and look ahead.
MARGIN = 250_000
MOST_FRAMES = 1000
_PANEL_INCHES, _TITLE_INCHES, _MOST_COLUMNS = 3.0, 0.55, 4
_BOX = np.dtype([(name, "f8") for name in "txywh"])  # A time of NaN is "always".

EventSource = np.ndarray | Events | Iterable[np.ndarray]


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


class Animation:
    """A looping GIF, which a notebook shows.

    Args:
        frames: Its images.
        fps: How many of them a second.
    """

    def __init__(self, frames: list[Image.Image], fps: int) -> None:
        self.frames, self.fps = frames, fps

    def save(self, file: str | os.PathLike[str] | BinaryIO) -> None:
        """Write the GIF.

        Args:
            file: A path, or an open binary file.

        Raises:
            OSError: It cannot be written.
        """
        first, *rest = self.frames
        first.save(file, "GIF", save_all=True, append_images=rest, duration=1000 / self.fps, loop=0)

    def _repr_html_(self) -> str:
        gif = io.BytesIO()
        self.save(gif)
        return f'<img src="data:image/gif;base64,{base64.b64encode(gif.getvalue()).decode()}">'


class _Panel(NamedTuple):
    name: str
    events: np.ndarray
    size: Size
    times: np.ndarray  # from the recording's first event
    seen: Size  # of the part of the sensor that it shows
    boxes: np.ndarray  # of _BOX, with times from that event too

    def between(self, start: int, stop: int) -> np.ndarray:
        return self.events[slice(*self.times.searchsorted((start, stop)))]


def compare(
    events: EventSource,
    sensor_size: Sequence[int],
    downscalers: Mapping[str, Method],
    *,
    start: int = 0,
    duration: int = 50_000,
    boxes: np.ndarray | None = None,
) -> Figure:
    """The original beside each downscaler's output. ON is orange and OFF is blue.

    Args:
        events: A recording, or its chunks in order, such as a `torchevdown.io.Reader`.
        sensor_size: `(width, height)` or `(width, height, 2)`.
        downscalers: By the title that each is to have.
        start: In microseconds after the first event.
        duration: How many microseconds to show.
        boxes: To draw on each panel, in the sensor's pixels: records with `x`, `y`, `w` and `h`,
            or rows of those four. If records have a time, `t` or `ts`, the latest are drawn.

    Returns:
        A Matplotlib figure, which a notebook shows and `savefig` writes.

    Raises:
        ValueError: The window is past the end of the recording, or an argument is out of range.
    """
    panels = _panels(events, sensor_size, downscalers, start, duration, boxes)
    figure = _empty_figure(panels)
    _show(figure, panels, start, start + _recorded(panels, start, duration))
    return figure


def animate(
    events: EventSource,
    sensor_size: Sequence[int],
    downscalers: Mapping[str, Method],
    *,
    start: int = 0,
    duration: int = 1_000_000,
    frames: int = 25,
    fps: int = 10,
    boxes: np.ndarray | None = None,
) -> Animation:
    """`compare` in motion: `duration`, or as much of it as was recorded, cut into `frames`.

    Args:
        events: A recording, or its chunks in order, such as a `torchevdown.io.Reader`.
        sensor_size: `(width, height)` or `(width, height, 2)`.
        downscalers: By the title that each is to have.
        start: In microseconds after the first event.
        duration: How many microseconds to show.
        frames: How many pictures to cut that into, up to 1,000.
        fps: How many of them to play a second, up to 50.
        boxes: To draw on each panel, in the sensor's pixels: records with `x`, `y`, `w` and `h`,
            or rows of those four. If records have a time, `t` or `ts`, the latest are drawn.

    Returns:
        An animation, which a notebook shows and `save` writes as a GIF.

    Raises:
        ValueError: The window is past the end of the recording, or an argument is out of range.
    """
    whole_number("frames", frames, 1, MOST_FRAMES)
    whole_number("fps", fps, 1, 50)
    panels = _panels(events, sensor_size, downscalers, start, duration, boxes)
    duration = _recorded(panels, start, duration)
    step = math.ceil(duration / frames)
    figure, images = _empty_figure(panels), []
    canvas = FigureCanvasAgg(figure)
    for begin in range(start, start + duration, step):
        _show(figure, panels, begin, min(begin + step, start + duration))
        canvas.draw()
        figure.set_layout_engine("none")  # or the panels would shift as their titles change
        images.append(Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB").quantize())
    return Animation(images, fps)


def draw_events(axes: Axes, events: np.ndarray, sensor_size: Sequence[int], title: str) -> None:
    """Draw all of `events` as one image, in place of any that `axes` holds.

    Args:
        axes: Matplotlib's.
        events: A structured array.
        sensor_size: `(width, height)` or `(width, height, 2)`.
        title: Plain text, to which the size and the count are added.

    Raises:
        ValueError: An event lies outside the sensor.
    """
    size = as_sensor_size(sensor_size)
    for image in list(axes.images):
        image.remove()
    # Enlarged cells stay sharp, and a large sensor is averaged so that no event drops out.
    smoothing = "nearest" if max(size) <= 256 else "antialiased"
    axes.imshow(_colours(events, size), aspect="auto", interpolation=smoothing)
    axes.set(xticks=[], yticks=[])
    counts = f"{size[0]}x{size[1]}, {len(events):,} events"
    axes.set_title(f"{title}\n{counts}", fontsize=10, parse_math=False, usetex=False)


def _colours(events: np.ndarray, size: Size) -> np.ndarray:
    """The hue shows a pixel's mix of polarities, and the strength its number of events."""
    image = np.full((size[1], size[0], 3), 255, np.uint8)
    if len(events):
        columns = EventFormat.of(events).columns(events)
        check_events(columns, size)
        places = columns.y.astype(np.int64) * size[0] + columns.x.astype(np.int64)
        pixels, which, counts = np.unique(places, return_inverse=True, return_counts=True)
        on = (np.bincount(which, columns.p > 0) / counts)[:, None]
        hue = on * to_rgb(ON_COLOUR) + (1 - on) * to_rgb(OFF_COLOUR)
        strength = np.clip(counts / np.percentile(counts, 90), 0.3, 1)[:, None]
        image.reshape(-1, 3)[pixels] = 255 * (1 - strength * (1 - hue))
    return image


def _panels(
    events: EventSource,
    sensor_size: Sequence[int],
    downscalers: Mapping[str, Method],
    start: int,
    duration: int,
    boxes: np.ndarray | None,
) -> list[_Panel]:
    size = as_sensor_size(sensor_size)
    start = whole_number("start (in microseconds)", start, 0, LATEST_TIME)
    stop = start + whole_number("duration (in microseconds)", duration, 1, LATEST_TIME)
    excerpt, origin = events_between(_as_chunks(events), start, stop, MARGIN)
    known = np.empty(0, _BOX) if boxes is None else _as_boxes(boxes, origin)

    def panel(name: str, down: Method | None) -> _Panel:
        shown, shown_size = (excerpt, size) if down is None else (down(excerpt), down.output_size)
        columns = EventFormat.of(shown).columns(shown)
        mapped = down.map_boxes(known) if down is not None and len(known) else known
        times = columns.t.astype(np.int64) - origin
        seen = down.grid.region[2:] if down is not None and down.sensor_size else size
        shown_size = as_sensor_size(shown_size or extent(columns))
        return _Panel(name, shown, shown_size, times, seen, mapped)

    return [panel("original", None), *(panel(name, down) for name, down in downscalers.items())]


def _as_boxes(boxes: np.ndarray, origin: int) -> np.ndarray:
    boxes = np.asarray(boxes)
    names = boxes.dtype.names or ()
    if not (set("xywh") <= set(names) if names else boxes.shape[1:] == (4,)):
        raise ValueError("boxes must be records with x, y, w and h, or rows of those four")
    known = np.empty(len(boxes), _BOX)
    for index, name in enumerate("xywh"):
        known[name] = boxes[name] if names else boxes[:, index]
    time = next((name for name in ("t", "ts") if name in names), None)
    known["t"] = np.nan if time is None else boxes[time].astype(np.int64) - origin
    return known


def _as_chunks(events: EventSource) -> Iterable[np.ndarray]:
    whole = events.numpy() if isinstance(events, Events) else events
    if not isinstance(whole, np.ndarray):
        return whole
    times = EventFormat.of(whole).columns(whole).t
    return [whole[np.argsort(times, kind="stable")] if (times[1:] < times[:-1]).any() else whole]


def _recorded(panels: list[_Panel], start: int, duration: int) -> int:
    """As much of `duration` as any panel has events for."""
    return min(duration, max(int(panel.times.max(initial=start)) for panel in panels) + 1 - start)


def _empty_figure(panels: Sequence[_Panel]) -> Figure:
    rows = math.ceil(len(panels) / _MOST_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    aspects = [min(max(panel.seen[1] / panel.seen[0], 0.2), 2.0) for panel in panels]
    inches = columns * _PANEL_INCHES, rows * (_PANEL_INCHES * aspects[0] + _TITLE_INCHES) + 0.25
    figure = Picture(figsize=inches, dpi=120, layout="compressed")
    for index, aspect in enumerate(aspects):
        figure.add_subplot(rows, columns, index + 1).set_box_aspect(aspect)
    return figure


def _show(figure: Figure, panels: Sequence[_Panel], start: int, stop: int) -> None:
    times = panels[0].boxes["t"]
    latest = times[times < stop].max(initial=start - BOX_LIFETIME)
    for axes, panel in zip(figure.axes, panels, strict=True):
        draw_events(axes, panel.between(start, stop), panel.size, panel.name)
        _draw_boxes(axes, panel.boxes[(panel.boxes["t"] == latest) | np.isnan(panel.boxes["t"])])
    figure.supxlabel(f"{start / 1000:,.1f} to {stop / 1000:,.1f} ms", fontsize=9)


def _draw_boxes(axes: Axes, boxes: np.ndarray) -> None:
    for patch in list(axes.patches):
        patch.remove()
    axes.set_autoscale_on(False)  # A box may reach past the sensor.
    for _, x, y, width, height in boxes.tolist():
        # The image has the middles of its pixels at whole numbers, and a box has their edges.
        corner = x - 0.5, y - 0.5
        axes.add_patch(Rectangle(corner, width, height, fill=False, color=BOX_COLOUR, lw=1.5))
