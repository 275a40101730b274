import json
import resource
import shutil
import subprocess
import sys

import nir
import numpy as np
import pytest
import torch

from tests.export.samples import (
    SIZE,
    assert_agree,
    busy_events,
    learned_layer,
    needs_nest,
    needs_spynnaker,
)
from tests.recordings import DATA, needs_data
from tests.synthetic import rows_of
from torchevdown import LIFPool, cli, io, presets
from torchevdown.export import run_pynn, write_folder
from torchevdown.export._folder import script
from torchevdown.export._script.command import load_folder, run_folder
from torchevdown.slayer import build_network
from torchevdown.training import Classifier

WITHOUT_OUR_STACK = """
import runpy, sys
sys.modules.update(dict.fromkeys(["torch", "torchevdown", "numba"]))
sys.argv = sys.argv[1:]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def run_script(folder, *arguments):
    command = [sys.executable, "-c", WITHOUT_OUR_STACK, folder / "run.py", *arguments]
    return subprocess.run(command, capture_output=True, text=True, cwd=folder.parent)


@pytest.fixture
def recording(tmp_path):
    io.write(tmp_path / "clip.npy", busy_events(), SIZE)
    return str(tmp_path / "clip.npy")


@needs_nest
def test_the_script_runs_without_torch_and_gives_run_pynns_events(tmp_path):
    down, events = learned_layer(), busy_events()
    events["t"] += 1_700_000_000_000_000
    folder = write_folder(down, events, tmp_path / "job")
    result = run_script(folder, "nest")
    assert result.returncode == 0, result.stderr
    output = io.read(folder / "output.npz")
    assert output.sensor_size == down.output_size
    assert len(output.events) > 200
    assert rows_of(output.events) == rows_of(run_pynn(down, events))
    assert "exists already" in run_script(folder, "nest").stderr


@needs_nest
@needs_data
def test_a_folder_of_format_1_still_runs(tmp_path):
    released, folder = DATA / "released", tmp_path / "old"
    folder.mkdir()
    for path in (released / "export").iterdir():
        shutil.copyfile(path, folder / path.name)
    (folder / "run.py").write_text(script(), encoding="utf-8")
    result = run_script(folder, "nest")
    assert result.returncode == 0, result.stderr
    expected = json.loads((released / "expected.json").read_text())
    played = io.read(folder / "input.npz").events
    assert [len(played), *played["t"][[0, -1]]] == [
        expected[k] for k in ("events", "first_t", "last_t")
    ]
    wanted = LIFPool((64, 64), 4, dt=1000)(played)
    assert_agree(got := io.read(folder / "output.npz").events, wanted, 1000)
    # This checkpoint's pool has the same settings.
    assert len(got) == expected["checkpoints"]["lif.ckpt"]["events_out"]


@needs_nest
def test_no_events_read_back_as_none(tmp_path):
    folder = write_folder(LIFPool(SIZE, 4), busy_events()[:0], tmp_path / "job")
    run_folder(folder, "nest", tmp_path / "output.npz")
    assert len(io.read(tmp_path / "output.npz").events) == 0


def test_text_stays_out_of_the_script_and_nothing_is_pickled(tmp_path):
    note = '"""\nraise SystemExit  # é'
    folder = write_folder(LIFPool(SIZE, 4), busy_events(), tmp_path / "job", note=note)
    assert json.loads((folder / "network.json").read_text())["note"] == note
    assert "raise SystemExit" not in (folder / "run.py").read_text()
    for name in ("network.npz", "input.npz"):
        with np.load(folder / name, allow_pickle=False) as arrays:
            assert all(array.dtype.kind in "bif" for array in arrays.values())
    assert rows_of(io.read(folder / "input.npz").events) == rows_of(busy_events())


def test_another_format_is_refused(tmp_path):
    folder = write_folder(LIFPool(SIZE, 4), busy_events(), tmp_path / "job")
    (folder / "network.json").write_text('{"format": 3}')
    assert run_script(folder).stderr.startswith("error: network.json is in format 3")


def test_an_existing_folder_is_kept(tmp_path):
    (tmp_path / "output.npz").write_text("results")
    with pytest.raises(FileExistsError, match="name a new folder"):
        write_folder(LIFPool(SIZE, 4), busy_events(), tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["results"]


def test_a_full_disk_leaves_nothing(tmp_path):
    down, events = LIFPool(SIZE, 4), busy_events()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8192, limits[1]))
    try:
        with pytest.raises(OSError, match=r"too large.*job'"):
            write_folder(down, events, tmp_path / "job")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())


def test_the_command_exports_the_layer_of_its_flags(recording, tmp_path):
    flags = ["--method", "lif_separate", "--factor", "2", "--set", "synapse=current", "--nir"]
    assert cli.main(["export", recording, str(tmp_path / "job"), *flags]) == 0
    network, played, _ = load_folder(tmp_path / "job")
    assert (network.cell_type, network.mutual) == ("IF_curr_exp", False)
    assert np.array_equal(network.excitatory, np.full((5, 7), 7 / 4))
    assert np.array_equal(played.t, busy_events()["t"])
    assert nir.read(tmp_path / "job" / "network.nir").nodes["neurons"].r.shape == (2, 5, 7)


def test_the_command_exports_a_trained_layer(recording, tmp_path):
    down = learned_layer()
    head = build_network("nmnist", sensor_size=down.output_size)
    settings = presets.method_settings("lif_learned") | {"synapse": "conductance", "neuron": None}
    classifier = Classifier(down, head, ["a", "b"], settings)
    stored = {"torchevdown": classifier.description(), "state_dict": classifier.state_dict()}
    torch.save(stored, tmp_path / "model.ckpt")
    flags = ["--checkpoint", str(tmp_path / "model.ckpt")]
    assert cli.main(["export", recording, str(tmp_path / "job"), *flags]) == 0
    network, _, _ = load_folder(tmp_path / "job")
    assert np.allclose(network.inhibitory, down.cell_weights()[1].tolist(), rtol=1e-6, atol=0)
    assert network.parameters["tau_m"] == down.neuron.tau_m_ms != 20


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--method", "funnel"], "not a spiking network"),
        (["--nir"], "no conductance"),
        (["--method", "adaptive"], 'inhibition="current"'),
        (["--burst", "0"], "burst must be"),
        pytest.param(
            ["--board", "spinn3", "--sensor-size", "640x480", "--set", "dt=1000"],
            "does not fit a SpiNN-3",
            marks=needs_spynnaker,
        ),
    ],
)
def test_the_command_says_why_it_wrote_nothing(recording, tmp_path, capsys, flags, message):
    assert cli.main(["export", recording, str(tmp_path / "job"), *flags]) == 1
    assert message in "".join(capsys.readouterr())
    assert [path.name for path in tmp_path.iterdir()] == ["clip.npy"]
