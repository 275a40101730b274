import socket

import pytest

from torchevdown.export._script.simulators import load_simulator

# For child processes. Binding is left out: urllib3 binds to ::1 on import, to detect IPv6.
_NO_NETWORK = """
import os, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.sendto", "socket.sendmsg"):
        print("tried the network:", event, file=sys.stderr, flush=True)
        os._exit(1)

sys.addaudithook(refuse)
"""


@pytest.fixture(autouse=True)
def no_network(monkeypatch, tmp_path_factory):
    def refuse(*_):
        pytest.fail("an export test tried the network")

    for method in ("connect", "connect_ex", "sendto", "sendmsg"):
        monkeypatch.setattr(socket.socket, method, refuse)
    folder = tmp_path_factory.mktemp("site")
    (folder / "sitecustomize.py").write_text(_NO_NETWORK)
    monkeypatch.syspath_prepend(folder)


@pytest.fixture
def home(monkeypatch, tmp_path):
    """An empty home and working folder, so that no test can find a real board's configuration."""
    folder = tmp_path / "home"
    folder.mkdir()
    for name in ("HOME", "XDG_CONFIG_HOME", "XDG_CONFIG_DIRS"):
        monkeypatch.setenv(name, str(folder if name == "HOME" else tmp_path / name))
    monkeypatch.chdir(folder)
    return folder


@pytest.fixture
def virtual_spynnaker(home):
    (home / ".spynnaker.cfg").write_text("[Machine]\nvirtual_board = True\nversion = 3\n")
    return load_simulator("spinnaker")
