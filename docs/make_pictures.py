"""Redraw the manual's pictures from a simulated scene: `python docs/make_pictures.py`."""

import io
from collections.abc import Callable
from pathlib import Path
from typing import Any

import eventcv
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image
from scipy.integrate import solve_ivp

from torchevdown import AdaptivePool, Downscaler, EventCount, Funnel, LIFPool, LogLuminance
from torchevdown.io import EVENT_DTYPE
from torchevdown.pictures import OFF_COLOUR, ON_COLOUR, compare, draw_events

IMAGES = Path(__file__).parent / "images"
SIZE, FACTOR = (160, 120), 4
START, DURATION = 80_000, 30_000
CELL = (2, 2)
MILLISECONDS = np.linspace(0, 60, 1201)
GUIDE: dict[str, Any] = {"color": "0.8", "linewidth": 0.8, "zorder": 0}


def scene() -> np.ndarray:
    """A turning fan, a ring and a ball, seen by a noisy camera."""
    y, x = np.mgrid[: SIZE[1], : SIZE[0]]
    time, place = np.linspace(0, 1, 71)[:, None, None], x + 1j * y
    fan = place - (56 + 60j)
    blades = np.clip(np.sin(3 * np.angle(fan) - 4.5 * time) * abs(fan) / 6, 0, 1)
    blades *= np.clip(46 - abs(fan), 0, 1)
    ring = np.clip(5 - abs(abs(place - (116 + 32j + 24 * time)) - 15), 0, 1)
    ball = np.clip(14 - abs(place - (128 + 106j - 28j * time)), 0, 1)
    frames = 0.35 + 0.45 * np.maximum.reduce([blades, ring, ball])
    rows = eventcv.simulate(frames.astype(np.float32), fps=500, shot_noise_rate_hz=3).numpy()
    return sorted_events(rows)


def sorted_events(rows: np.ndarray) -> np.ndarray:
    events = np.empty(len(rows), EVENT_DTYPE)
    events["x"], events["y"], events["t"], events["p"] = rows.T
    return events[np.argsort(events["t"], kind="stable")]


def cell_events() -> np.ndarray:
    """Four pixels that brighten, rest and darken. Two of them often fire together."""
    on = [[3, 8, 12, 17], [3, 8, 14, 19], [5, 10, 16], [6, 13, 22]]
    off = [[38, 44, 50], [38, 44, 53], [41, 47], [30, 42, 48]]
    rows = [
        (pixel % 2, pixel // 2, 1000 * (time - 3), polarity)
        for polarity, pixels in enumerate((off, on))
        for pixel, times in enumerate(pixels)
        for time in times
    ]
    return sorted_events(np.array(rows))


def ticks(axes: Axes, events: np.ndarray, label: str, rows: int) -> None:
    row = events["x"] + 2 * events["y"]
    colours = np.where(events["p"], ON_COLOUR, OFF_COLOUR).tolist()
    axes.vlines(events["t"] / 1000, row - 0.4, row + 0.4, colours)
    axes.set(ylabel=label, yticks=[], ylim=(-0.7, rows - 0.3))


def steps_of(events: np.ndarray) -> np.ndarray:
    return np.where(events["p"], 1, -1)


def threshold_lines(axes: Axes) -> None:
    axes.hlines(range(4), 0, MILLISECONDS[-1], **GUIDE)
    axes.set_ylabel("level")


def count_level(axes: Axes, events: np.ndarray, down: Downscaler) -> None:
    threshold_lines(axes)
    level = np.cumsum(steps_of(events)) / 4
    axes.step([*events["t"] / 1000, MILLISECONDS[-1]], [*level, level[-1]], "k", where="post")


def luminance_level(axes: Axes, events: np.ndarray, down: Downscaler) -> None:
    threshold_lines(axes)
    curves = []
    for x, y in np.ndindex(CELL):
        own = events[(events["x"] == x) & (events["y"] == y)]
        knots = dict(zip([0, *own["t"] / 1000], [0, *np.cumsum(steps_of(own))], strict=True))
        curves.append(np.interp(MILLISECONDS, list(knots), list(knots.values())))
        axes.plot(MILLISECONDS, curves[-1], color="0.6", linewidth=0.7)
    axes.plot(MILLISECONDS, np.mean(curves, axis=0), "k")


def membranes(axes: Axes, events: np.ndarray, down: LIFPool) -> None:
    """Each neuron's equation, solved from each of its spikes to the next."""
    neuron, output = down.neuron, down(events)

    def slope(time: float, v: np.ndarray, polarity: bool) -> np.ndarray:
        ages = time - events["t"] / 1000
        is_own = events["p"] == polarity
        tau = np.where(is_own, neuron.tau_syn_exc_ms, neuron.tau_syn_inh_ms)
        reversal = np.where(is_own, neuron.e_rev_exc_mv, neuron.e_rev_inh_mv)
        current = down.weight.item() * np.exp(-abs(ages) / tau) * (ages >= 0) @ (reversal - v)
        return (neuron.v_rest_mv - v) / neuron.tau_m_ms + current / neuron.capacitance_nf

    for polarity, colour in ((True, ON_COLOUR), (False, OFF_COLOUR)):
        spikes = output["t"][output["p"] == polarity] / 1000
        spans = zip([0, *spikes + neuron.tau_refrac_ms], [*spikes, MILLISECONDS[-1]], strict=True)
        pieces = [
            solve_ivp(slope, span, [neuron.v_reset_mv], args=(polarity,), max_step=0.05)
            for span in spans
        ]
        axes.plot(*np.hstack([[piece.t, piece.y[0]] for piece in pieces]), color=colour)
    axes.axhline(neuron.v_thresh_mv, **GUIDE)
    axes.set_ylabel("mV")


def potentials(axes: Axes, events: np.ndarray, down: AdaptivePool) -> None:
    """Each neuron's potential, and dashed the threshold that it must reach."""
    circuit, spikes = down.circuit(), down(events)

    def decays(times: np.ndarray, tau_ms: float) -> np.ndarray:
        ages = MILLISECONDS[:, None] - times / 1000
        return np.exp(-abs(ages) / tau_ms) * (ages >= 0)

    for polarity, colour in ((True, ON_COLOUR), (False, OFF_COLOUR)):
        is_own = spikes["p"] == polarity
        inhibition = decays(spikes["t"], circuit.tau_inh_ms) @ (circuit.wide + circuit.own * is_own)
        axes.plot(
            MILLISECONDS, np.maximum(inhibition**2, circuit.floors.item()), "--", color=colour
        )
        times = events["t"][events["p"] == polarity]
        resets = np.append(spikes["t"][is_own], np.inf)
        counts_until = resets[resets.searchsorted(times)] / 1000
        is_counted = MILLISECONDS[:, None] <= counts_until
        axes.plot(MILLISECONDS, (decays(times, circuit.tau_m_ms) * is_counted).sum(1), color=colour)
    axes.set_ylabel("events")


def rule_picture(
    method: type[Downscaler], draw_state: Callable[..., None] | None, events: np.ndarray
) -> Figure:
    figure = Figure(figsize=(9.6, 2.7), dpi=100, layout="constrained")
    halves = figure.add_gridspec(1, 2, width_ratios=(2, 3))
    left, right = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    heights = (2, 4, 1.2) if draw_state else (4, 1)
    rows = left.subplots(len(heights), sharex=True, height_ratios=heights)
    cell, inputs = method(CELL, 2), cell_events()
    ticks(rows[0], inputs, "in", 4)
    if draw_state:
        draw_state(rows[1], inputs, cell)
    ticks(rows[-1], cell(inputs), "out", 1)
    rows[0].set_title("one cell of 2x2 pixels", fontsize=10)
    rows[-1].set(xlabel="ms", xlim=(-1, MILLISECONDS[-1]))
    down = method(SIZE, FACTOR)
    cells = down.grid.width, down.grid.height
    panels = ("original", events, SIZE), (method.__name__, down(events), cells)
    for axes, (title, shown, size) in zip(right.subplots(1, 2), panels, strict=True):
        draw_events(axes, shown[(shown["t"] - START) // DURATION == 0], size, title)
        axes.set_box_aspect(SIZE[1] / SIZE[0])
    return figure


def save(figure: Figure, name: str) -> None:
    png = io.BytesIO()
    figure.savefig(png, format="png")
    small = Image.open(png).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
    small.save(IMAGES / f"{name}.png", optimize=True)


def main() -> None:
    events = scene()
    methods = {method.__name__: method(SIZE, FACTOR) for method in (Funnel, LIFPool, AdaptivePool)}
    save(compare(events, SIZE, methods, start=START, duration=DURATION), "before-after")
    for name, method, draw_state in (
        ("adaptive", AdaptivePool, potentials),
        ("funnel", Funnel, None),
        ("event_count", EventCount, count_level),
        ("log_luminance", LogLuminance, luminance_level),
        ("lif_pool", LIFPool, membranes),
    ):
        save(rule_picture(method, draw_state, events), name)


if __name__ == "__main__":
    main()
