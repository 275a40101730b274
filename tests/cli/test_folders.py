from pathlib import Path

import numpy as np
import pytest

from tests.cli.samples import EVENTS, SIZE, names_in
from tests.io.samples import assert_reads
from torchevdown import EventCount
from torchevdown.io import read, write

PARTS = {"a.raw": EVENTS[:9000], "deep/b.csv": EVENTS[9000:20_000], "deep/c.npy": EVENTS[-9000:]}


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name, events in PARTS.items():
        write(tmp_path / "in" / name, events, SIZE)
    (tmp_path / "in" / "notes.md").write_text("not events")
    (tmp_path / "in" / "._a.raw").write_text("what macOS leaves")
    return tmp_path / "in"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def assert_converted(folder, down):
    assert names_in(folder) == [*PARTS, "torchevdown.jsonl"]
    for name, events in PARTS.items():
        assert_reads(folder / name, down(events))


def test_a_run_goes_past_a_bad_file_and_resumes_once_it_is_mended(cli, tree, out):
    whole = (tree / "a.raw").read_bytes()
    (tree / "a.raw").write_bytes(whole[:-1])
    result = cli("downscale", tree, out)
    assert result.status == 1
    assert f"failed: {tree / 'a.raw'}: is truncated" in result.err
    assert "2 files converted, 0 done earlier, 1 failed" in result.out
    (tree / "a.raw").write_bytes(whole)
    assert "1 files converted, 2 done earlier" in cli.succeeds("downscale", tree, out).out
    assert_converted(out, EventCount(SIZE, 4))


@pytest.mark.parametrize(
    "flag", ["--factor=2", "--set=threshold=2", "--sensor-size=64x64", "--max-rate=500"]
)
def test_outputs_of_other_settings_are_neither_kept_nor_replaced_silently(cli, tree, out, flag):
    cli.succeeds("downscale", tree, out)
    result = cli("downscale", tree, out, flag)
    assert result.status == 1
    assert result.err.count("--force") == 3
    assert_converted(out, EventCount(SIZE, 4))


def test_force_redoes_only_what_is_out_of_date(cli, tree, out):
    cli.succeeds("downscale", tree, out)
    cli.succeeds("downscale", tree, out, "--factor=2", "--force")
    assert_converted(out, EventCount(SIZE, 2))
    write(tree / "a.raw", EVENTS[:50], SIZE, overwrite=True)
    (out / "deep/b.csv").write_text("edited")
    printed = cli.succeeds("downscale", tree, out, "--factor=2", "--force").out
    assert "2 files converted, 1 done earlier" in printed


def test_an_interruption_just_before_an_output_appears_is_resumed(cli, tree, out, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    cli.succeeds("downscale", tree, out)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", interrupt)
        assert cli("downscale", tree, out, "--factor=2", "--force").status == 130
    cli.succeeds("downscale", tree, out, "--factor=2", "--force")
    assert_converted(out, EventCount(SIZE, 2))


def test_two_inputs_never_share_an_output(cli, tree, out):
    write(tree / "a.h5", EVENTS[:9], SIZE)
    cli.refuses("would both become", "downscale", tree, out, "--format=npy")
    assert not out.exists()


def test_outputs_inside_the_input_folder_are_not_taken_as_inputs(cli, tree):
    for _ in range(2):
        cli.succeeds("downscale", tree, tree / "small")
    assert_converted(tree / "small", EventCount(SIZE, 4))


def test_no_output_may_land_on_an_input(cli, tree, out):
    cli.refuses("holds the input", "downscale", tree, tree, "--force")
    cli.refuses("holds the input", "downscale", tree / "deep", tree, "--force")
    out.mkdir()
    write(out / "a.raw", EVENTS[:9], SIZE)
    (tree / "link.raw").symlink_to(out / "a.raw")
    cli.refuses("both an input and an output", "downscale", tree, out, "--force")


def test_linked_folders_are_followed_but_not_in_circles(cli, tree, out, tmp_path):
    (tree / "deep").rename(tmp_path / "elsewhere")
    (tree / "deep").symlink_to(tmp_path / "elsewhere")
    (tree / "deep" / "back").symlink_to(tree)
    cli.succeeds("downscale", tree, out)
    assert_converted(out, EventCount(SIZE, 4))


def test_one_calibration_serves_the_whole_tree(cli, tree, out):
    words = "downscale", tree, out, "--method=lif_mutual", "--keep=0.2"
    assert cli.succeeds(*words).err.count("weight=") == 1
    kept = sum(len(read(out / name).events) for name in PARTS)
    assert kept / sum(map(len, PARTS.values())) == pytest.approx(0.2, rel=0.03)
    assert "3 done earlier" in cli.succeeds(*words).out


def test_files_with_no_size_say_which_was_taken_and_can_have_a_fovea(cli, out, tmp_path):
    (tmp_path / "bare").mkdir()
    np.save(tmp_path / "bare" / "a.npy", EVENTS)
    notes = cli.succeeds("downscale", tmp_path / "bare", out, "--set=fovea=[8,8,8,8]").err
    assert "took 40x24" in notes
    assert_reads(out / "a.npy", EventCount(SIZE, 4, fovea=(8, 8, 8, 8))(EVENTS))


def test_what_spoils_the_whole_run_gets_one_line(cli, tree, out):
    cli.refuses("threshold must be", "downscale", tree, out, "--set=threshold=-1")
    cli.refuses("--format must be", "downscale", tree, out, "--format=dat")
    cli.refuses("is a file", "downscale", tree, tree / "a.raw")
    (tree / "empty").mkdir()
    cli.refuses("no event files", "downscale", tree / "empty", out)
