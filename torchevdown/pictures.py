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
from PIL import Image

from torchevdown.arguments import whole_number
from torchevdown.checks import check_events, extent
from torchevdown.events import LATEST_TIME, Events, Form
from torchevdown.grid import Size, as_sensor_size
from torchevdown.io._excerpts import events_between

if TYPE_CHECKING:
    from torchevdown.downscalers.base import Downscaler

ON_COLOUR, OFF_COLOUR = "#d95f02", "#1f5fa8"
# Methods also get this many microseconds on each side of what is shown, to settle and look ahead.
MARGIN = 250_000
MOST_FRAMES = 1000
_PANEL_INCHES, _TITLE_INCHES, _MOST_COLUMNS = 3.0, 0.55, 4

Recording = np.ndarray | Events | Iterable[np.ndarray]


class Picture(Figure):
    """A figure that a notebook shows even if pyplot was never imported."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


class Animation:
    """A looping GIF, which a notebook shows."""

    def __init__(self, frames: list[Image.Image], fps: int) -> None:
        self.frames, self.fps = frames, fps

    def save(self, file: str | os.PathLike[str] | BinaryIO) -> None:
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

    def between(self, start: int, stop: int) -> np.ndarray:
        return self.events[slice(*self.times.searchsorted((start, stop)))]


def compare(
    events: Recording,
    sensor_size: Sequence[int],
    downscalers: Mapping[str, Downscaler],
    *,
    start: int = 0,
    duration: int = 50_000,
) -> Figure:
    """The original beside each downscaler's output. ON is orange and OFF is blue.

    Args:
        events: A recording, or its chunks in order, such as a `torchevdown.io.Reader`.
        sensor_size: `(width, height)` or `(width, height, 2)`.
        downscalers: By the title that each is to have.
        start: In microseconds after the first event.
        duration: How many microseconds to show.
    """
    panels = _panels(events, sensor_size, downscalers, start, duration)
    figure = _empty_figure(panels)
    _show(figure, panels, start, start + _recorded(panels, start, duration))
    return figure


def animate(
    events: Recording,
    sensor_size: Sequence[int],
    downscalers: Mapping[str, Downscaler],
    *,
    start: int = 0,
    duration: int = 1_000_000,
    frames: int = 25,
    fps: int = 10,
) -> Animation:
    """`compare` in motion: `duration`, or as much of it as was recorded, cut into `frames`."""
    whole_number("frames", frames, 1, MOST_FRAMES)
    whole_number("fps", fps, 1, 50)
    panels = _panels(events, sensor_size, downscalers, start, duration)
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
    """Draw all of `events` as one image, in place of any that `axes` holds."""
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
        columns = Form.of(events).columns(events)
        check_events(columns, size)
        places = columns.y.astype(np.int64) * size[0] + columns.x.astype(np.int64)
        pixels, which, counts = np.unique(places, return_inverse=True, return_counts=True)
        on = (np.bincount(which, columns.p > 0) / counts)[:, None]
        hue = on * to_rgb(ON_COLOUR) + (1 - on) * to_rgb(OFF_COLOUR)
        strength = np.clip(counts / np.percentile(counts, 90), 0.3, 1)[:, None]
        image.reshape(-1, 3)[pixels] = 255 * (1 - strength * (1 - hue))
    return image


def _panels(
    events: Recording,
    sensor_size: Sequence[int],
    downscalers: Mapping[str, Downscaler],
    start: int,
    duration: int,
) -> list[_Panel]:
    size = as_sensor_size(sensor_size)
    start = whole_number("start (in microseconds)", start, 0, LATEST_TIME)
    stop = start + whole_number("duration (in microseconds)", duration, 1, LATEST_TIME)
    excerpt, origin = events_between(_as_chunks(events), start, stop, MARGIN)

    def panel(name: str, shown: np.ndarray, shown_size: Sequence[int] | None) -> _Panel:
        shown_size = shown_size or extent(Form.of(shown).columns(shown))
        return _Panel(name, shown, as_sensor_size(shown_size), shown["t"].astype(np.int64) - origin)

    outputs = [panel(name, down(excerpt), down.output_size) for name, down in downscalers.items()]
    return [panel("original", excerpt, size), *outputs]


def _as_chunks(events: Recording) -> Iterable[np.ndarray]:
    whole = events.numpy() if isinstance(events, Events) else events
    if not isinstance(whole, np.ndarray):
        return whole
    times = Form.of(whole).columns(whole).t
    return [whole[np.argsort(times, kind="stable")] if (times[1:] < times[:-1]).any() else whole]


def _recorded(panels: list[_Panel], start: int, duration: int) -> int:
    """As much of `duration` as any panel has events for."""
    return min(duration, max(int(panel.times.max(initial=start)) for panel in panels) + 1 - start)


def _empty_figure(panels: Sequence[_Panel]) -> Figure:
    rows = math.ceil(len(panels) / _MOST_COLUMNS)
    columns = math.ceil(len(panels) / rows)
    width, height = panels[0].size
    aspect = min(max(height / width, 0.2), 2.0)
    inches = columns * _PANEL_INCHES, rows * (_PANEL_INCHES * aspect + _TITLE_INCHES) + 0.25
    figure = Picture(figsize=inches, dpi=120, layout="compressed")
    for index in range(len(panels)):
        figure.add_subplot(rows, columns, index + 1).set_box_aspect(aspect)
    return figure


def _show(figure: Figure, panels: Sequence[_Panel], start: int, stop: int) -> None:
    for axes, panel in zip(figure.axes, panels, strict=True):
        draw_events(axes, panel.between(start, stop), panel.size, panel.name)
    figure.supxlabel(f"{start / 1000:,.1f} to {stop / 1000:,.1f} ms", fontsize=9)
