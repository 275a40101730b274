"""Run a function in a new process, with caps on its memory and time."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="it caps memory through /proc")

_SCRIPT = """
import resource, {module} as module
in_use = int(open("/proc/self/statm").read().split()[5]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_DATA, (in_use + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_FSIZE, (2**27,) * 2)
module.{name}(*{arguments!r})
"""


def run_capped(function, *arguments, **environment):
    """It may take a gigabyte more than its imports do."""
    script = _SCRIPT.format(module=function.__module__, name=function.__name__, arguments=arguments)
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True,
        text=True, timeout=600, env=os.environ | environment,
    )  # fmt: skip
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout
