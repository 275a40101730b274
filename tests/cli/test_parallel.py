"""Workers, shards, rival runs and kills all end in the tree of one plain run."""

import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.cli.samples import EVENTS, SIZE, names_in
from tests.layouts import prophesee_boxes, write_dat, write_dsec
from torchevdown.cli import main
from torchevdown.cli._folder import maker, run
from torchevdown.io import _conversion, write
from torchevdown.methods import LogLuminance

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="workers must inherit the patches")

FLAGS = "--method=event_count", "--factor=2", "--sensor-size=40x24"
# Small batches, and workers that take long enough to be interrupted.
SLOW_COMMAND = """
import signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
from torchevdown.cli import main
from torchevdown.cli._folder import maker, run
run._BATCH_FILES, convert = 2, maker.convert
maker.convert = lambda *arguments: (convert(*arguments), time.sleep(0.05))[0]
sys.exit(main(sys.argv[1:]))
"""


def contents(folder):
    names = [name for name in names_in(folder) if name != "torchevdown.jsonl"]
    return {name: (folder / name).read_bytes() for name in names}


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    root = tmp_path_factory.mktemp("parallel") / "in"
    for number in range(8):
        (folder := root / f"scene{number}").mkdir(parents=True)
        events = EVENTS[3000 * number :][:3000]
        write_dsec(folder / "events.h5", [events])
        write_dat(folder / "a_td.dat", events)
        write(folder / "b.aedat4", events, SIZE)
        np.save(folder / "a_bbox.npy", prophesee_boxes([(0, number, 2, 8, 8)]))
    return root


@pytest.fixture(scope="module")
def unbroken(tree):
    assert main(["downscale", str(tree), str(tree.with_name("whole")), *FLAGS, "--jobs=1"]) == 0
    wanted = contents(tree.with_name("whole"))
    assert len(wanted) == 32
    return wanted


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(run, "_BATCH_FILES", 3)


def start(tree, out, *flags):
    command = sys.executable, "-c", SLOW_COMMAND, "downscale", tree, out, *FLAGS, "--jobs=2", *flags
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(command, text=True, start_new_session=True, **pipes)


def wait_until_midway(process, out):
    while not (any(out.glob("*/*.h5")) and any(out.glob("*/*.partial"))):
        assert process.poll() is None, process.stdout.read()
        time.sleep(0.005)


def test_workers_write_the_same_bytes(cli, tree, unbroken, out):
    assert "32 files converted" in cli.succeeds("downscale", tree, out, *FLAGS, "--jobs=3").out
    assert contents(out) == unbroken


def test_shards_share_the_files_and_one_manifest(cli, tree, unbroken, out):
    for index in (2, 0, 1):
        before = len(contents(out))
        assert (
            " 0 done earlier"
            in cli.succeeds("downscale", tree, out, *FLAGS, f"--shard={index}/3").out
        )
        assert len(contents(out)) - before in (8, 12)
    assert contents(out) == unbroken
    assert "0 files converted, 32 done earlier" in cli.succeeds("downscale", tree, out, *FLAGS).out


def test_runs_side_by_side_on_the_same_files_all_succeed(cli, tree, unbroken, out):
    for process in [start(tree, out), start(tree, out), start(tree, out, "--shard=1/2")]:
        printed = process.communicate()[0]
        assert process.returncode == 0, printed
    assert contents(out) == unbroken
    for line in (out / "torchevdown.jsonl").read_text().split("\n")[1:]:
        assert json.loads(line)["name"] in unbroken
    assert "0 files converted, 32 done earlier" in cli.succeeds("downscale", tree, out, *FLAGS).out


@pytest.mark.parametrize("kill", [os.kill, os.killpg], ids=["the parent alone", "all"])
def test_a_killed_run_resumes(cli, tree, unbroken, out, kill):
    process = start(tree, out)
    wait_until_midway(process, out)
    kill(process.pid, signal.SIGKILL)
    process.communicate(timeout=30)  # The pipe closes only when the workers have gone too.
    assert unbroken.keys() - contents(out).keys()
    with (out / "torchevdown.jsonl").open("a") as manifest:
        manifest.write('\n{"version": 2, "name": "scene')
    assert ", 0 done earlier" not in cli.succeeds("downscale", tree, out, *FLAGS, "--jobs=2").out
    assert contents(out) == unbroken


def test_ctrl_c_leaves_only_whole_files(tree, unbroken, out):
    process = start(tree, out)
    wait_until_midway(process, out)
    os.killpg(process.pid, signal.SIGINT)
    assert process.communicate(timeout=30)[0] == "torchevdown: interrupted\n"
    assert process.returncode == 130
    assert contents(out).items() < unbroken.items()


def test_a_worker_that_dies_ends_the_run_with_one_line(cli, tree, out, monkeypatch):
    monkeypatch.setattr(maker, "convert", lambda *_: os.kill(os.getpid(), signal.SIGKILL))
    cli.refuses("fewer --jobs", "downscale", tree, out, *FLAGS, "--jobs=2")


def test_a_file_too_large_for_a_workers_share_of_memory_gets_all_of_it(
    cli, tmp_path, out, monkeypatch
):
    needed = 26 * len(EVENTS) + LogLuminance(SIZE, 4).bytes_needed(len(EVENTS))
    monkeypatch.setattr(_conversion, "available_memory", lambda: 1.2 * needed)
    monkeypatch.setattr(run, "_BATCH_FILES", 1)
    (tmp_path / "in").mkdir()
    for name in "ab":
        write(tmp_path / f"in/{name}.npy", EVENTS, SIZE)
    words = "downscale", tmp_path / "in", out, "--method=luminance_linear", "--jobs=2"
    assert "2 files converted" in cli.succeeds(*words).out
