import hashlib
import json
from pathlib import Path

import numpy as np
import pytest

from tests.cli.samples import EVENTS, SIZE, names_in
from tests.io.samples import assert_reads
from tests.layouts import write_dat
from torchevdown.io import read, write
from torchevdown.methods import AdaptivePool, EventCount

PARTS = {"a.raw": EVENTS[:9000], "deep/b.csv": EVENTS[9000:20_000], "deep/c.npy": EVENTS[-9000:]}


@pytest.fixture
def tree(tmp_path):
    (tmp_path / "in" / "deep").mkdir(parents=True)
    for name, events in PARTS.items():
        write(tmp_path / "in" / name, events, SIZE)
    (tmp_path / "in" / "notes.md").write_text("not events")
    (tmp_path / "in" / "._a.raw").write_text("what macOS leaves")
    return tmp_path / "in"


def assert_converted(folder, down):
    assert names_in(folder) == [*PARTS, "torchevdown.jsonl"]
    for name, events in PARTS.items():
        assert_reads(folder / name, down(events))


def test_a_run_goes_past_a_bad_file_and_resumes_once_it_is_mended(cli, tree, out):
    whole = (tree / "a.raw").read_bytes()
    (tree / "a.raw").write_bytes(whole[:20])
    result = cli("downscale", tree, out)
    assert result.status == 1
    assert f"failed: {tree / 'a.raw'}: is truncated" in result.err
    assert "2 files converted, 0 done earlier, 1 failed" in result.out
    (tree / "a.raw").write_bytes(whole)
    assert "1 files converted, 2 done earlier" in cli.succeeds("downscale", tree, out).out
    assert_converted(out, AdaptivePool(SIZE, 4))


@pytest.mark.parametrize(
    "flag", ["--factor=2", "--set=strength=7", "--sensor-size=64x64", "--max-rate=500"]
)
def test_outputs_of_other_settings_are_neither_kept_nor_replaced_silently(cli, tree, out, flag):
    cli.succeeds("downscale", tree, out)
    result = cli("downscale", tree, out, flag)
    assert result.status == 1
    assert result.err.count("--force") == 3
    assert_converted(out, AdaptivePool(SIZE, 4))


def test_force_redoes_only_what_is_out_of_date(cli, tree, out):
    cli.succeeds("downscale", tree, out)
    cli.succeeds("downscale", tree, out, "--factor=2", "--force")
    assert_converted(out, AdaptivePool(SIZE, 2))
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
    assert_converted(out, AdaptivePool(SIZE, 2))


def test_two_inputs_never_share_an_output(cli, tree, out):
    write(tree / "a.h5", EVENTS[:9], SIZE)
    cli.refuses("would both become", "downscale", tree, out, "--format=npy")
    assert not out.exists()


def test_outputs_inside_the_input_folder_are_not_taken_as_inputs(cli, tree):
    for _ in range(2):
        cli.succeeds("downscale", tree, tree / "small")
    assert_converted(tree / "small", AdaptivePool(SIZE, 4))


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
    assert_converted(out, AdaptivePool(SIZE, 4))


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
    assert_reads(out / "a.npy", AdaptivePool(SIZE, 4, fovea=(8, 8, 8, 8))(EVENTS))


def test_what_spoils_the_whole_run_gets_one_line(cli, tree, out):
    cli.refuses("strength must be", "downscale", tree, out, "--set=strength=-1")
    cli.refuses("--format must be", "downscale", tree, out, "--format=bin")
    cli.refuses("is a file", "downscale", tree, tree / "a.raw")
    (tree / "empty").mkdir()
    cli.refuses("no event files", "downscale", tree / "empty", out)
    (tree / "empty/readme.txt").write_text("Nothing but words.")
    cli.refuses("no event files", "downscale", tree / "empty", out)


def test_a_folder_that_two_links_reach_is_converted_under_both(cli, tree, out):
    (tree / "again").symlink_to(tree / "deep")
    assert "5 files converted" in cli.succeeds("downscale", tree, out).out
    assert names_in(out / "again") == names_in(out / "deep") == ["b.csv", "c.npy"]


def test_an_earlier_output_inside_the_input_is_passed_over_unless_it_is_all(cli, tree, out):
    cli.succeeds("downscale", tree, tree / "made/small")
    assert "passed over 3 earlier outputs" in cli.succeeds("downscale", tree, out).err
    assert_converted(out, AdaptivePool(SIZE, 4))
    for name in ("made", "made/small"):
        again = cli.succeeds("downscale", tree / name, out / name.replace("/", "-"), "--copy=*")
        assert "3 files converted" in again.out


def test_emptied_recordings_are_counted_in_a_resumed_run_too(cli, tree, out):
    write(tree / "lone.npy", EVENTS[:1], SIZE)
    write(tree / "void.npy", EVENTS[:0], SIZE)
    for _ in range(2):
        notes = cli.succeeds("downscale", tree, out, "--method=event_count").err
        assert f"1 recording came out empty, such as {tree / 'lone.npy'}" in notes


def test_notes_that_are_no_recording_claim_no_output(cli, tree, out):
    (tree / "deep/c.txt").write_text("Taken on the roof.")
    assert "1 .txt" in cli.succeeds("downscale", tree, out).err
    assert_converted(out, AdaptivePool(SIZE, 4))


def test_an_unfinished_folder_is_not_completed_by_another_downscaler(cli, tree, out):
    cli.succeeds("downscale", tree, out, "--method=lif_mutual", "--factor=2")
    (out / "a.raw").unlink()
    before = names_in(out)
    result = cli("downscale", tree, out)
    assert (result.status, names_in(out)) == (1, before)
    assert "made with --method lif_mutual --set 'factor=2'" in result.err


def test_a_manifest_of_a_later_version_is_refused(cli, tree, out):
    out.mkdir()
    (out / "torchevdown.jsonl").write_text('{"version": 3}')
    cli.refuses("upgrade torchevdown", "downscale", tree, out)


COUNTING = (
    "{'_target_': 'torchevdown.EventCount', 'factor': 4, 'target_size': None, 'fovea': None, "
    "'threshold': 1.0, 'keep': None} None "
)


def begun_by_the_first_release(tmp_path, down, digest):
    """Two DAT files, of which version 0.1.0 had made the first into a `.npy`."""
    source, output = tmp_path / "in/a.dat", tmp_path / "out/a.npy"
    for path in (source, output):
        path.parent.mkdir()
    write_dat(source, EVENTS[:20_000], SIZE)
    write_dat(source.with_stem("b"), EVENTS[-20_000:], SIZE)
    write(output, down(EVENTS[:20_000]), down.output_size)
    files = {
        role: {"bytes": path.stat().st_size, "modified_ns": path.stat().st_mtime_ns}
        for role, path in (("input", source), ("output", output))
    }
    line = json.dumps({"name": "a.npy", **files, "settings": f"{COUNTING}{digest} {{}}"})
    (output.parent / "torchevdown.jsonl").write_text(f"\n{line}")
    return "downscale", source.parent, output.parent


def test_a_folder_of_the_first_release_goes_on_with_its_default_method(cli, tmp_path, out):
    words = begun_by_the_first_release(tmp_path, EventCount(SIZE, 4), "4f53cda18c2baa0c")
    result = cli(*words)
    assert (result.status, names_in(out)) == (1, ["a.npy", "torchevdown.jsonl"])
    assert "was made with --method event_count\n" in result.err
    assert "1 files converted, 1 done earlier" in cli.succeeds(*words, "--method=event_count").out
    assert_reads(out / "b.npy", EventCount(SIZE, 4)(EVENTS[-20_000:]))
    assert "2 files converted" in cli.succeeds(*words, "--force").out
    assert_reads(out / "a.npy", AdaptivePool(SIZE, 4)(EVENTS[:20_000]))


def test_a_tuned_folder_of_the_first_release_goes_on_at_its_value(cli, tmp_path, out):
    down = EventCount(SIZE, 4).calibrate([EVENTS[:20_000], EVENTS[-20_000:]], keep=0.1)
    digest = hashlib.sha256(f"[{down.threshold!r}]".encode()).hexdigest()[:16]
    words = *begun_by_the_first_release(tmp_path, down, digest), "--method=event_count"
    assert [cli(*words, *flag).status for flag in ([], ["--keep=0.2"])] == [1, 1]
    assert "1 files converted, 1 done earlier" in cli.succeeds(*words, "--keep=0.1").out
    assert_reads(out / "b.npy", down(EVENTS[-20_000:]))
