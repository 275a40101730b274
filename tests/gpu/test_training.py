import json
import subprocess
import sys
from pathlib import Path


def test_train_py_learns_on_the_gpu(cuda, tmp_path):
    command = [sys.executable, "train.py", "trainer=gpu", f"hydra.run.dir={tmp_path}"]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True)
    assert json.loads((tmp_path / "result.json").read_text())["test_accuracy"] > 0.7
