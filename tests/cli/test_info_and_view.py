import numpy as np
import pytest
from PIL import Image

from tests.cli.samples import EVENTS, names_in
from torchevdown.cli import _info as info


def test_info_gives_the_format_size_counts_and_span(cli, source):
    printed = cli.succeeds("info", source).out
    span = EVENTS["t"][-1] - EVENTS["t"][0]
    for fact in ("EVT2", "40x24 (from the header)", f"150,000 ({EVENTS['p'].sum():,} ON"):
        assert fact in printed
    assert f"{span:,} us" in printed
    totals = np.bincount(EVENTS["t"]).cumsum()
    busiest = totals[10_000:] - totals[:-10_000]
    assert f"{100 * busiest.max():,} events/s over the busiest 10 ms" in printed


def test_info_counts_a_large_file_only_on_request(cli, source, monkeypatch):
    monkeypatch.setattr(info, "QUICK_BYTES", 1000)
    assert "not counted" in cli.succeeds("info", source).out
    assert "150,000" in cli.succeeds("info", source, "--scan").out


def test_info_goes_past_a_bad_file_and_names_the_flag_that_settles_it(cli, source, tmp_path):
    table = tmp_path / "table.csv"
    table.write_text("1,1,0,1\n0,1,1,0\n")
    result = cli("info", table, source)
    assert (result.status, "--columns" in result.err, "EVT2" in result.out) == (1, True, True)
    assert "2 (1 ON" in cli.succeeds("info", table, "--columns=xytp", "--time-unit=us").out


def test_view_draws_a_panel_for_each_method(cli, source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli.succeeds("view", source)
    cli.succeeds("view", source, "three.png", "--method", "funnel", "lif_mutual")
    with Image.open("in.png") as two, Image.open("three.png") as three:
        assert 3 * two.width == 2 * three.width
    cli.refuses("--force", "view", source)


def test_view_animates_a_gif(cli, source, tmp_path):
    cli.succeeds("view", source, tmp_path / "out.gif", "--start=0.5", "--frames=3")
    with Image.open(tmp_path / "out.gif") as gif:
        assert gif.n_frames == 3


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("out.png --start=5", "past the end"),
        ("out.png --duration=0", "--duration"),
        ("out.gif --frames=0", "frames"),
        ("out.mp4", "'.gif'"),
    ],
)
def test_a_view_that_cannot_be_drawn_leaves_nothing(cli, source, monkeypatch, words, cause):
    monkeypatch.chdir(source.parent)
    cli.refuses(cause, "view", source, *words.split())
    assert names_in(source.parent) == ["in.raw"]
