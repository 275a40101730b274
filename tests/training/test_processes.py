"""Runs on several processes, which all stay on this machine's loopback interface."""

import json
import socket
import sys
from pathlib import Path

import pytest

from tests.training.runs import LOOPBACK, QUICK, ROOT, output_of, quick_run, result_in, train_py
from torchevdown.errors import BudgetOutOfRange
from torchevdown.training import load_checkpoint
from torchevdown.training.simulated import SimulatedGestures

TEST_SET = SimulatedGestures(train=False, test_samples=23)
COMMAND = Path(sys.executable).with_name("torchevdown")


def assert_one_whole_run(parent, output):
    (folder,) = parent.glob("outputs/*/*")
    result, classifier = result_in(folder), load_checkpoint(folder)
    assert result["labels"] == TEST_SET.targets
    assert result["predictions"] == [classifier.predict(TEST_SET[i][0]) for i in range(23)]
    assert output.count("test accuracy") == 1 and "(simulated)" in output


@pytest.mark.skipif(not COMMAND.exists(), reason="the package is not installed")
def test_the_installed_command_starts_two_processes(tmp_path):
    output = output_of(COMMAND, "train", "trainer=ddp", "model=cnn", *QUICK, cwd=tmp_path)
    assert_one_whole_run(tmp_path, output)


def test_torchrun_s_processes_share_one_folder(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    output = output_of(
        sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2",
        "--master-addr=127.0.0.1", "--local-addr=127.0.0.1", f"--master-port={port}",
        ROOT / "train.py", "trainer=ddp", *QUICK, cwd=tmp_path,
    )  # fmt: skip
    assert_one_whole_run(tmp_path, output)


@pytest.mark.parametrize("how", ["trainer=ddp", "hydra/launcher=joblib"])
def test_a_sweep_trains_at_full_resolution_once(tmp_path, how):
    train_py("-m", "downscaler=funnel,event_count", how, f"hydra.sweep.dir={tmp_path}")
    assert result_in(tmp_path / "0")["events_kept"] > result_in(tmp_path / "1")["events_kept"] > 0
    assert len(list(tmp_path.rglob("full-resolution-*"))) == 1


@pytest.mark.exhaustive
def test_an_error_in_the_processes_reaches_the_caller(tmp_path, monkeypatch):
    for name, value in LOOPBACK.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(BudgetOutOfRange):
        quick_run(
            tmp_path, "trainer=ddp", "model=cnn", "downscaler=coarse_time", "downscaler.keep=1e-4"
        )


def test_a_study_runs_under_submitit(tmp_path):
    output_of(
        sys.executable, "-m", "torchevdown", "study", "-m", "hydra/launcher=submitit_local",
        "worker=0,1", "study=quick", "model=cnn", "methods=[event_count]", "camera_scenes=0",
        f"folder={tmp_path}",
    )  # fmt: skip
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert sum(row["accuracy"] is not None for row in rows) == 3
