"""The paper's figures 3 to 6, and the closeness to a smaller camera."""

from collections.abc import Sequence
from itertools import cycle
from operator import attrgetter
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import FuncFormatter, LogLocator, NullFormatter

from torchevdown.study._advice import frontier, tested
from torchevdown.study._rows import Row

# The usual methods look the same in every report.
_USUAL = (
    "funnel", "event_count", "luminance_linear", "luminance_cubic", "lif_separate", "lif_mutual",
    "funnel_random", "tonic_integrator", "luminance_constant", "luminance_linear_live",
    "luminance_cubic_live", "adaptive",
)  # fmt: skip
_COLOURS = (
    "#7f7f7f", "#ff7f0e", "#1f77b4", "#17becf", "#2ca02c", "#d62728", "#8c564b", "#9467bd",
    "#bcbd22", "#393b79", "#e377c2", "#c000c0", "#e7ba52", "#7b4173", "#6b6ecf", "#ad494a",
)  # fmt: skip
_MARKERS = "os^vDP*X<>phd"
_LABELS = {
    "factor": "downscaling factor",
    "swept_weight": "synaptic weight (µS)",
    "events_per_sample": "events per sample",
    "events_kept": "events kept (% of the input)",
    "density": "temporal density (%)",
    "density_deviation": "its deviation across pixels (%)",
    "run_time": "seconds per second of data",
    "accuracy": "test accuracy (%)",
    "camera_correlation": "correlation with the smaller camera",
}
_SHARES = "events_kept", "density", "density_deviation", "accuracy"
_LINEAR = "accuracy", "camera_correlation"
_PHYSICAL = "events_per_sample", "density", "density_deviation"


class Charts:
    """Each method returns a figure, or `None` if the study has nothing to put in it."""

    def __init__(self, rows: Sequence[Row], metric: str) -> None:
        self._rows, self._metric = rows, metric
        methods = dict.fromkeys([*_USUAL, *(row.method for row in rows[1:])])
        looks = zip(methods, cycle(_COLOURS), cycle(_MARKERS))
        self.styles = {name: {"color": c, "marker": m} for name, c, m in looks}
        self.styles[rows[0].method] = {"color": "#000000", "marker": ""}
        self._plain = [row for row in rows[1:] if row.swept_weight is None]
        self._defaults = [row for row in self._plain if row.budget is None]

    def weights(self) -> Figure | None:
        return self._curves(self._rows, "swept_weight", _PHYSICAL)

    def factors(self) -> Figure | None:
        return self._curves(self._defaults, "factor", _PHYSICAL)

    def run_times(self) -> Figure | None:
        # A method that has only budgets is shown at the first of them.
        first: dict[str, float | None] = {row.method: None for row in self._defaults}
        rows = [r for r in self._plain if first.setdefault(r.method, r.budget) == r.budget]
        return self._curves(rows, "factor", ["run_time"], level=("real time", 1))

    def accuracy(self) -> Figure | None:
        if not (rows := tested(self._rows)):
            return None
        figure = Figure((10, 5.2), layout="constrained")
        axes, full = figure.subplots(), self._rows[0]
        for row in rows:
            if row.accuracy_low is not None:
                ends, colour = (
                    (row.accuracy_low, row.accuracy_high),
                    self.styles[row.method]["color"],
                )
                axes.plot([row.events_kept] * 2, ends, color=colour, alpha=0.35)
        for method, factor in dict.fromkeys((row.method, row.factor) for row in rows):
            same = [row for row in rows if (row.method, row.factor) == (method, factor)]
            curve = sorted(map(attrgetter("events_kept", "accuracy"), same))
            axes.plot(*zip(*curve, strict=True), color=self.styles[method]["color"], linewidth=1)
        self._scatter(axes, rows, "accuracy")
        axes.set_ylabel(f"test {self._metric} (%)")
        if full.accuracy_low is not None:
            axes.axhspan(full.accuracy_low, full.accuracy_high, color="k", alpha=0.07, linewidth=0)
        level = axes.axhline(full.accuracy, color="black", linewidth=1)
        best = zip(*map(attrgetter("events_kept", "accuracy"), frontier(self._rows)), strict=True)
        (line,) = axes.step(*best, "k--", where="post", linewidth=1, zorder=1)
        self._legend(figure, rows, {full.method: level, "best measured": line})
        return figure

    def camera(self) -> Figure | None:
        if not (rows := [row for row in self._plain if row.camera_correlation is not None]):
            return None
        figure = Figure((10, 4.6), layout="constrained")
        self._scatter(figure.subplots(), rows, "camera_correlation")
        self._legend(figure, rows, {})
        return figure

    def _scatter(self, axes: Axes, rows: Sequence[Row], measure: str) -> None:
        for row in reversed(rows):
            point = row.events_kept, getattr(row, measure)
            style: Any = self.styles[row.method]
            axes.plot(*point, linestyle="", markersize=7, **style)
            axes.annotate(
                str(row.factor or row.output_size), point, xytext=(5, 2),
                textcoords="offset points", fontsize=8, color=style["color"],
            )  # fmt: skip
        _dress(axes, rows, "events_kept", measure)

    def _curves(
        self,
        rows: Sequence[Row],
        across: str,
        measures: Sequence[str],
        level: tuple[str, float] | None = None,
    ) -> Figure | None:
        rows = [r for r in rows if None not in (getattr(r, across), getattr(r, measures[0]))]
        if not rows:
            return None
        figure, extras = Figure((10, 4), layout="constrained"), {}
        panels = figure.subplots(1, len(measures), squeeze=False)[0]
        for axes, measure in zip(panels, measures, strict=True):
            # Where two curves are one, the first method's lies on top.
            for method in reversed(dict.fromkeys(row.method for row in rows)):
                curve = sorted(attrgetter(across, measure)(r) for r in rows if r.method == method)
                axes.plot(*zip(*curve, strict=True), markersize=5, **self.styles[method])
            name, height = level or (self._rows[0].method, getattr(self._rows[0], measure))
            if height:
                extras[name] = axes.axhline(height, color="black", linestyle="--", linewidth=1)
            _dress(axes, rows, across, measure)
        self._legend(figure, rows, extras)
        return figure

    def _legend(self, figure: Figure, rows: Sequence[Row], extras: dict[str, Line2D]) -> None:
        styles: Any = self.styles
        lines = {row.method: Line2D([], [], **styles[row.method]) for row in rows} | extras
        figure.legend(lines.values(), lines, loc="outside lower center", ncols=5, frameon=False)


def _dress(axes: Axes, rows: Sequence[Row], x: str, y: str) -> None:
    axes.set(xlabel=_LABELS[x], ylabel=_LABELS[y])
    axes.grid(alpha=0.25)
    for axis, set_scale, name in (
        (axes.xaxis, axes.set_xscale, x),
        (axes.yaxis, axes.set_yscale, y),
    ):
        values = sorted({getattr(row, name) for row in rows})
        if name not in _LINEAR and values[-1] > 0:
            set_scale("log", nonpositive="mask")
            low, high = axis.get_view_interval()
            axis.set_major_locator(LogLocator(subs=(1,) if high > 100 * low else (1, 2, 5)))
            axis.set_minor_formatter(NullFormatter())
        if name == "factor":
            axis.set_ticks(values)
            axis.set_ticks([], minor=True)
        scale = 100 if name in _SHARES else 1
        axis.set_major_formatter(FuncFormatter(lambda value, _, by=scale: f"{value * by:,.8g}"))
