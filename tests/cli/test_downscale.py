import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.lib.recfunctions import append_fields

from tests.cli.samples import EVENTS, SIZE, names_in
from tests.io.samples import assert_reads
from tests.recordings import DATA, needs_data
from torchevdown import AdaptivePool, EventCount, LIFPool, presets
from torchevdown.io import WRITABLE_SUFFIXES, _conversion, read, write
from torchevdown.slayer import build_network
from torchevdown.training import Classifier


def preset(name, size):
    return presets.build_downscaler(presets.method_settings(name), size)


@pytest.mark.parametrize("method", presets.method_names())
def test_every_method_writes_what_a_call_gives(cli, source, tmp_path, method):
    down = preset(method, SIZE)
    if keep := presets.method_settings(method).get("keep"):
        down.calibrate(EVENTS, keep=keep)
    cli.succeeds("downscale", source, tmp_path / "out.npy", "--method", method)
    recording = assert_reads(tmp_path / "out.npy", down(EVENTS))
    assert len(recording.events)
    assert recording.sensor_size == down.output_size


@needs_data
@pytest.mark.parametrize("method", presets.method_names())
def test_every_real_file_goes_through_every_method(cli, tmp_path, method):
    untuned = ["--set", "keep=null"] if presets.method_settings(method).get("keep") else []
    cli.succeeds(
        "downscale", DATA / "formats", tmp_path, "--method", method, "--format", "npy", *untuned
    )
    for path in (DATA / "formats").iterdir():
        recording = read(path)
        wanted = preset(method, recording.sensor_size)(recording.events)
        assert_reads(tmp_path / f"{path.stem}.npy", wanted)


@pytest.mark.parametrize("suffix", sorted(WRITABLE_SUFFIXES))
def test_the_output_states_the_new_size(cli, source, tmp_path, suffix):
    output = tmp_path / f"out{suffix}"
    cli.succeeds("downscale", source, output, "--target-size", "7x5")
    recording = assert_reads(output, AdaptivePool(SIZE, target_size=(7, 5))(EVENTS))
    assert recording.sensor_size == (7, 5, 2)


def test_settings_are_yaml_values_and_reach_into_the_neuron(cli, source, tmp_path):
    settings = "weight=2e-2", "mutual=false", "neuron.tau_m_ms=10", "dt=1000"
    flags = [f"--set={setting}" for setting in settings]
    output = tmp_path / "out.npy"
    cli.succeeds("downscale", source, output, "--method=lif_mutual", "--factor=4x2", *flags)
    down = LIFPool(SIZE, (4, 2), weight=0.02, mutual=False, neuron={"tau_m_ms": 10}, dt=1000)
    assert_reads(output, down(EVENTS))


def test_it_ends_with_the_counts_and_the_speed(cli, source, tmp_path):
    printed = cli.succeeds("downscale", source, tmp_path / "out.npy").out
    assert f"150,000 events in, {len(AdaptivePool(SIZE, 4)(EVENTS)):,} out" in printed
    assert "x real time" in printed


@pytest.mark.parametrize("flag", ["--keep=0.1", "--rate=15000"])
def test_a_budget_is_met_and_the_value_reached_is_printed(cli, source, tmp_path, flag):
    notes = cli.succeeds("downscale", source, tmp_path / "out.npy", "--method=lif_mutual", flag).err
    assert len(read(tmp_path / "out.npy").events) == pytest.approx(15_000, rel=0.03)
    weight = float(re.search(r"weight=(\S+)", notes)[1])
    assert len(LIFPool(SIZE, 4, weight=weight)(EVENTS)) == pytest.approx(15_000, rel=0.03)


@pytest.mark.parametrize("method", ["funnel", "luminance_linear"])
def test_max_rate_caps_every_stretch_of_ten_milliseconds(cli, source, tmp_path, method):
    cli.succeeds("downscale", source, tmp_path / "out.npy", "--method", method, "--max-rate=2000")
    times = read(tmp_path / "out.npy").events["t"]
    assert len(times) > 200
    assert (times[20:] - times[:-20]).min() >= 10_000


def test_a_checkpoint_gives_its_trained_downscaler_for_its_own_sensor(cli, source, tmp_path):
    down = EventCount(SIZE, 4, threshold=0.37)
    network = build_network("nmnist", sensor_size=down.output_size)
    classifier = Classifier(down, network, ["a", "b"], presets.method_settings("event_count"))
    stored = {"torchevdown": classifier.description(), "state_dict": classifier.state_dict()}
    torch.save(stored, tmp_path / "model.ckpt")
    words = "downscale", source, tmp_path / "out.npy", "--checkpoint", tmp_path / "model.ckpt"
    cli.refuses("trained on a 40x24 sensor", *words, "--sensor-size=64x64")
    cli.succeeds(*words)
    assert_reads(tmp_path / "out.npy", down(EVENTS))


def test_a_size_taken_from_the_events_is_announced_and_can_be_overridden(cli, tmp_path):
    np.save(tmp_path / "in.npy", EVENTS)
    words = "downscale", tmp_path / "in.npy", tmp_path / "out.npy", "--force"
    assert "took 40x24" in cli.succeeds(*words).err
    assert "40x24" not in cli.succeeds(*words, "--sensor-size=64x32").err
    assert read(tmp_path / "out.npy").sensor_size == (16, 8, 2)


def test_a_recording_with_no_events_gives_a_file_with_none(cli, tmp_path):
    write(tmp_path / "in.h5", EVENTS[:0], SIZE)
    for method in ("event_count", "luminance_linear"):
        cli.succeeds("downscale", tmp_path / "in.h5", tmp_path / f"{method}.h5", "--method", method)
        assert assert_reads(tmp_path / f"{method}.h5", EVENTS[:0]).sensor_size == (10, 6, 2)


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--set treshold=1", "no setting 'treshold'; it has factor"),
        ("--set _target_=os.system", "no setting '_target_'"),
        ("--set strength=high", "strength must be a number"),
        ("--method lif_mutual --set neuron.tau=1", "'tau'"),
        ("--factor 0", "factor must be"),
        ("--target-size 99x99", "larger than the sensor"),
        ("--sensor-size 8x8", "--sensor-size 40x24"),
        ("--method funnel --keep 0.1", "funnel cannot be tuned"),
        ("--keep 0", "keep"),
        ("--checkpoint last.ckpt --factor 2", "leave out"),
        ("--format npy", "for folders"),
        ("--shard 0/2", "for folders"),
        ("--crop 30,0,20,20", "crop"),
        ("--fit crop", "target_size"),
    ],
)
def test_a_bad_flag_gets_one_line_and_no_output(cli, source, tmp_path, flags, cause):
    cli.refuses(cause, "downscale", source, tmp_path / "out.npy", *flags.split())
    assert names_in(tmp_path) == ["in.raw"]


def test_a_file_is_replaced_only_with_force_and_the_input_never(cli, source, tmp_path):
    output = tmp_path / "out.npy"
    output.write_text("precious")
    cli.refuses("--force", "downscale", source, output)
    assert output.read_text() == "precious"
    cli.succeeds("downscale", source, output, "--force")
    assert len(read(output).events)
    cli.refuses("never replaced", "downscale", source, source, "--force")
    assert_reads(source, EVENTS)


def test_bad_paths_are_named(cli, source, tmp_path):
    cli.refuses("absent.raw", "downscale", tmp_path / "absent.raw", tmp_path / "out.npy")
    cli.refuses("no folder", "downscale", source, tmp_path / "absent" / "out.npy")
    cli.refuses("'.mp4'", "downscale", source, tmp_path / "out.mp4")


def test_damage_late_in_the_input_leaves_no_output(cli, tmp_path):
    events = EVENTS.copy()
    events["t"][-1] = 0
    np.save(tmp_path / "in.npy", events)
    words = "downscale", tmp_path / "in.npy", tmp_path / "out.npy", "--sensor-size=40x24"
    cli.refuses("--max-disorder", *words)
    assert names_in(tmp_path) == ["in.npy"]


def test_the_offline_method_says_what_memory_it_needs(cli, source, tmp_path, monkeypatch):
    monkeypatch.setattr(_conversion, "available_memory", lambda: 4e6)
    words = "downscale", source, tmp_path / "out.npy"
    cli.refuses("needs about", *words, "--method=luminance_cubic")
    cli.succeeds(*words, "--method=luminance_cubic_live")
    # A finer threshold gives more events, and the estimate knows it.
    monkeypatch.setattr(_conversion, "available_memory", lambda: 20e6)
    cli.succeeds(*words, "--method=luminance_cubic", "--force")
    cli.refuses(
        "needs about",
        *words,
        "--method=luminance_cubic",
        "--force",
        "--factor=1",
        "--set=threshold=0.1",
    )


def test_the_geometry_and_filter_flags_are_the_configs_keys(cli, source, tmp_path):
    cases = {
        "--crop=8,4,16x12 --factor=2": {"crop": (8, 4, 16, 12), "factor": 2},
        "--target-size=6x6 --fit=crop": {"target_size": (6, 6), "fit": "crop"},
        "--hot-pixels": {"hot_pixels": True},
    }
    events = EVENTS.copy()
    events["x"][::5] = events["y"][::5] = 9
    write(source, events, SIZE, overwrite=True)
    for flags, settings in cases.items():
        cli.succeeds(
            "downscale", source, tmp_path / "out.npy", "--force", "--method=funnel", *flags.split()
        )
        wanted = presets.build_method(presets.method_settings("funnel") | settings, SIZE)(events)
        assert len(wanted) != len(preset("funnel", SIZE)(events))
        assert_reads(tmp_path / "out.npy", wanted)


@pytest.mark.parametrize("words", ["downscale in/a.npy b.npy", "downscale in out", "view in/a.npy"])
def test_the_unit_assumed_and_what_is_left_out_are_said(cli, tmp_path, monkeypatch, words):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    np.save("in/a.npy", append_fields(EVENTS[:9000], "depth", np.ones(9000), usemask=False))
    notes = cli.succeeds(*words.split()).err
    assert "a.npy: states no time unit" in notes
    assert "the column depth: left out" in notes


def test_downscale_and_view_import_no_torch(source, tmp_path):
    script = """
import sys
from torchevdown.cli import main
for words in (
    "downscale in.raw a.h5",
    "downscale in.raw b.aedat4 --method lif_denoised --keep 0.02 --max-rate 1e4 --hot-pixels",
    "downscale . out --method luminance_cubic",
):
    assert main(words.split()) == 0
heavy = {"torch", "hydra", "tonic", "scipy.io", "eventcv", "tqdm"}
print("loaded", sorted((heavy | {"matplotlib"}) & set(sys.modules)))
assert main(["view", "in.raw"]) == 0
print("loaded", sorted(heavy & set(sys.modules)))
"""
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[2])}
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=environment)
    assert printed.count(b"loaded []") == 2, printed


def test_help_and_info_import_nothing_slow(tmp_path):
    write(table := tmp_path / "in.npy", EVENTS, SIZE)
    script = f"""
import contextlib, sys
from torchevdown.cli import main
for words in (["--help"], ["downscale", "--help"], ["view", "--help"], ["info", {str(table)!r}]):
    with contextlib.suppress(SystemExit):
        main(words)
print(sorted({{"torch", "numba", "matplotlib", "hydra", "h5py"}} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("\n[]\n")


@pytest.mark.parametrize(("command", "package"), [("train", "training"), ("study", "study")])
def test_hydra_gets_all_of_its_arguments(cli, monkeypatch, command, package):
    class App:
        def main(self):
            self.words = sys.argv[1:]

    app = App()
    monkeypatch.setitem(sys.modules, f"torchevdown.{package}._app", app)
    cli.succeeds(command, "--multirun", "seed=1,2", "--help")
    assert app.words == ["--multirun", "seed=1,2", "--help"]
