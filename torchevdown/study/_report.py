"""The study's page, which needs no other file, and its figures as PNGs."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from itertools import chain, zip_longest
from pathlib import Path

import jinja2
import matplotlib
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from torchevdown._atomic import replacing, write_text
from torchevdown.pictures import compare
from torchevdown.study import _advice as advice
from torchevdown.study._collect import collect
from torchevdown.study._figures import Charts
from torchevdown.study._membranes import draw_membranes
from torchevdown.study._rows import Results, Row, write_results
from torchevdown.study._work import Study

_PREVIEW_US = 50_000
_MOST_PREVIEWS = 23


def write_report(study: Study) -> Results:
    """Write `report.html`, `figures/` and the tables."""
    rows, source, tolerance, scorer = collect(study), study.source, study.tolerance, study.scorer
    if all(row.status == "unfinished" for row in rows):
        raise ValueError(
            f"{study.folder} has no results for these settings and data; repeat the study's "
            "arguments, or use stage=all"
        )
    classifier, metric = (scorer.classifier, scorer.metric) if scorer else (None, "accuracy")
    results = Results(
        source.title, classifier, advice.recommendation(rows, tolerance, metric), rows
    )
    write_results(study.folder, results)
    charts = Charts(rows, metric)
    has_lif = any(row.synaptic_operations for row in rows)
    # A dollar sign in a name is not mathematics.
    with matplotlib.rc_context({"text.parse_math": False, "text.usetex": False}):
        figures = {
            "accuracy": charts.accuracy(),
            "factors": charts.factors(),
            "camera": charts.camera(),
            "run-time": charts.run_times(),
            "weights": charts.weights(),
            "membranes": draw_membranes(source.samples[0]) if has_lif else None,
            "previews": _previews(study, rows),
        }
        titles = {"camera": f"Simulated scenes, with the settings found on {source.title}"}
        images = {
            name: _save(figure, titles.get(name, source.title), study.folder / "figures", name)
            for name, figure in figures.items()
        }
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    environment.filters.update(percent=advice.percent, points=advice.points)
    methods = list(dict.fromkeys(row.method for row in rows))
    listed = sorted(
        (row for row in rows if row.swept_weight is None),
        key=lambda row: (methods.index(row.method), row.factor or 0, row.budget or 0),
    )
    page = environment.get_template("report.html.jinja").render(
        study=study, rows=listed, styles=charts.styles, images=images, results=results,
        metric=metric,
        fewest=advice.fewest_events(rows, tolerance), leaders=advice.leaders(rows),
    )  # fmt: skip
    write_text(study.folder / "report.html", page)
    return results


def _previews(study: Study, rows: Sequence[Row]) -> Figure:
    """The settings that were trained or, in a study without accuracy, measured.

    Of many, it shows the recommended one, and then takes turns among the methods.
    """
    done = [
        (row, setting)
        for row, setting in zip(rows[1:], study.settings[1:], strict=True)
        if row.output_size and row.swept_weight is None
    ]
    done = [(row, setting) for row, setting in done if setting.is_trained] or done
    by_method = defaultdict(list)
    for row, _ in sorted(done, key=lambda pair: abs((pair[0].factor or 4) - 4)):
        by_method[row.method].append(row)
    turns = chain([advice.recommended(rows, study.tolerance)], *zip_longest(*by_method.values()))
    shown = list(dict.fromkeys(filter(None, turns)))[:_MOST_PREVIEWS]
    chosen = {_caption(row): study.downscaler(setting) for row, setting in done if row in shown}
    events = study.source.samples[0]
    windows, counts = np.unique((events["t"] - events["t"][0]) // _PREVIEW_US, return_counts=True)
    start = int(windows[counts.argmax()]) * _PREVIEW_US
    return compare(events, study.source.sensor_size, chosen, start=start, duration=_PREVIEW_US)


def _caption(row: Row) -> str:
    budget = f", {advice.percent(row.budget)}" if row.budget else ""
    return f"{row.method}, {f'factor {row.factor}' if row.factor else row.output_size}{budget}"


def _save(figure: Figure | None, title: str, folder: Path, name: str) -> str | None:
    """The picture as a data address. With no figure, an earlier study's picture is removed."""
    path = folder / f"{name}.png"
    if figure is None:
        path.unlink(missing_ok=True)
        return None
    figure.suptitle(title, fontsize=11)
    figure.set_dpi(120)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba())).convert("RGB")
    with replacing(path) as partial:
        # A palette makes it a third of the size.
        image.quantize(method=Image.Quantize.MAXCOVERAGE).save(partial, "PNG", optimize=True)
    return f"data:image/png;base64,{base64.b64encode(path.read_bytes()).decode()}"
