"""Redraw docs/images/accuracy.png from the folders of `study=ncars` and `study=digits`.

python docs/make_accuracy_picture.py outputs/study-ncars outputs/study-digits
"""

import sys
from pathlib import Path

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from torchevdown.study import Results, load_results

# By method: its name in the picture, and its colour.
LOOKS = {
    "adaptive": ("AdaptivePool", "#d1495b"),
    "event_count": ("EventCount", "#edae49"),
    "lif_mutual": ("LIFPool", "#00798c"),
    "funnel_random": ("random dropping", "#6c757d"),
}
TITLES = "Cars in real driving scenes (N-CARS), small CNN", "Digits (850 of N-MNIST), SLAYER"
BUDGETS = 1, 2.5, 5


def draw(axes: Axes, results: Results, title: str) -> None:
    reference = 100 * results.rows[0].accuracy
    axes.axhline(reference, color="black", linestyle="--", linewidth=1, label="all events")
    for method, (name, colour) in LOOKS.items():
        rows = [row for row in results.rows if row.method == method and row.budget and row.accuracy]
        points = sorted((100 * row.events_kept, 100 * row.accuracy) for row in rows)
        width = 2.8 if method == "adaptive" else 1.6
        axes.plot(*zip(*points, strict=True), "o-", color=colour, linewidth=width, label=name)
    axes.set(xscale="log", xlabel="events kept", ylabel="test accuracy (%)", title=title)
    low, high = axes.get_xlim()
    ticks = [budget for budget in BUDGETS if low <= budget <= high]
    axes.set_xticks(ticks, [f"{budget}%" for budget in ticks])
    axes.minorticks_off()
    axes.grid(alpha=0.25)
    axes.spines[["top", "right"]].set_visible(False)


def main(folders: list[str]) -> None:
    figure = Figure((10, 4.2), dpi=120, layout="constrained")
    for axes, folder, title in zip(figure.subplots(1, 2), folders, TITLES, strict=True):
        draw(axes, load_results(folder), title)
    entries = figure.axes[0].get_legend_handles_labels()
    figure.legend(*entries, loc="outside lower center", ncols=5, frameon=False, fontsize=11)
    figure.savefig(Path(__file__).parent / "images/accuracy.png")


if __name__ == "__main__":
    main(sys.argv[1:])
