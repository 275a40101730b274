"""`--keep` and `--rate` hold for the whole of a file or a tree."""

import numpy as np
import pytest

from tests.cli.samples import EVENTS, SIZE
from tests.synthetic import random_events
from torchevdown.cli import _tuning as tuning
from torchevdown.io import read, write


def after_a_quiet_lead_in():
    """Ten seconds of noise, then a second in which one patch mostly brightens."""
    noise, scene = (
        random_events(80_000, SIZE, 10_000_000),
        random_events(120_000, (16, 12), 1_000_000),
    )
    scene["t"] += 10_000_000
    scene["p"] |= np.arange(len(scene)) % 4 > 0
    return np.concatenate([noise, scene])


@pytest.fixture
def passes(monkeypatch):
    """Each file that tuning downscales whole. Samples are small, so that the files exceed them."""
    monkeypatch.setattr(tuning, "SAMPLE_EVENTS", 20_000)
    paths, downscaled = [], tuning.downscaled

    def counting(reader, *arguments, **options):
        paths.append(reader.path)
        return downscaled(reader, *arguments, **options)

    monkeypatch.setattr(tuning, "downscaled", counting)
    return paths


@pytest.mark.parametrize("method", ["adaptive", "event_count", "lif_mutual", "luminance_linear"])
@pytest.mark.parametrize(("flag", "wanted"), [("--keep=0.05", 10_000), ("--rate=500", 5500)])
def test_the_budget_holds_for_the_whole_file(cli, tmp_path, passes, method, flag, wanted):
    write(tmp_path / "in.npy", after_a_quiet_lead_in(), SIZE)
    cli.succeeds("downscale", tmp_path / "in.npy", tmp_path / "out.npy", "--method", method, flag)
    assert len(read(tmp_path / "out.npy").events) == pytest.approx(wanted, rel=0.08)
    assert 1 <= len(passes) <= 5


def test_a_tree_too_large_to_read_twice_is_tuned_on_files_that_stand_for_it(
    cli, tmp_path, out, passes, monkeypatch
):
    monkeypatch.setattr(tuning, "_MOST_FILES", 16)
    (tmp_path / "in").mkdir()
    recording, total = after_a_quiet_lead_in(), 0
    for number in range(60):
        events = recording[-30_000:] if number % 12 == 5 else recording[:1000]
        write(tmp_path / f"in/{number:02}.npy", events, SIZE)
        total += len(events)
    np.save(tmp_path / "in/images.npy", np.zeros((400, 300, 300), "u1"))  # Most of the bytes.
    cli.succeeds(
        "downscale", tmp_path / "in", out, "--method=lif_mutual", "--keep=0.05", "--jobs=1"
    )
    assert sum(len(np.load(path)) for path in out.glob("*.npy")) / total == pytest.approx(
        0.05, rel=0.1
    )
    assert len(set(passes)) <= 16


def test_a_mended_file_joins_the_tree_at_the_value_that_the_others_have(cli, tmp_path, out):
    (tree := tmp_path / "in").mkdir()
    write(tree / "a.npy", EVENTS[:20_000], SIZE)
    (tree / "b.npy").write_bytes(b"\x93NUMPY")
    words = "downscale", tree, out, "--method=lif_mutual", "--keep=0.1"
    assert "1 files converted, 0 done earlier, 1 failed" in cli(*words).out
    write(tree / "b.npy", after_a_quiet_lead_in()[-20_000:], SIZE, overwrite=True)
    write(tree / "twin.npy", EVENTS[:20_000], SIZE)
    assert "2 files converted, 1 done earlier" in cli.succeeds(*words).out
    assert (out / "twin.npy").read_bytes() == (out / "a.npy").read_bytes()
    assert "3 files converted" in cli.succeeds(*words[:-1], "--keep=0.2", "--force").out
