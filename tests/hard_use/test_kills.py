"""A job that is killed midway ends, when run again, as if it never had been."""

import json
import subprocess
import sys
import time

from tests.training.runs import QUICK, quick_run, result_in


def command(*words):
    return [sys.executable, "-m", "torchevdown", *words]


def kill_when(has_begun, words):
    with subprocess.Popen(command(*words), stdout=subprocess.DEVNULL) as process:
        while not has_begun():
            assert process.poll() is None
            time.sleep(0.005)
        process.kill()


def test_a_killed_training_run_resumes(tmp_path):
    killed, epochs = tmp_path / "killed", "trainer.max_epochs=12"
    words = "train", *QUICK, epochs, f"hydra.run.dir={killed}"
    kill_when((killed / "model.ckpt").exists, words)
    assert not (killed / "result.json").exists()
    subprocess.run(command(*words), check=True, capture_output=True)
    quick_run(tmp_path / "whole", epochs)
    assert result_in(killed) == result_in(tmp_path / "whole")
    assert (killed / "curves.csv").read_text() == (tmp_path / "whole/curves.csv").read_text()


def test_a_killed_study_resumes(tmp_path):
    words = "study", "study=quick", f"folder={tmp_path}"
    kill_when(lambda: len(list(tmp_path.glob("runs/*/config.yaml"))) >= 2, words)
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("runs/*/outcome.json")}
    assert finished and not (tmp_path / "report.html").exists()
    subprocess.run(command(*words), check=True, capture_output=True)
    assert all(path.stat().st_mtime_ns == stamp for path, stamp in finished.items())
    rows = json.loads((tmp_path / "results.json").read_text())["rows"]
    assert sum(row["accuracy"] is not None for row in rows) == 4
    assert "unfinished" not in {row["status"] for row in rows}
