from typing import NamedTuple

import pytest

from tests.cli.samples import EVENTS, SIZE
from torchevdown.cli import main
from torchevdown.io import write


class Result(NamedTuple):
    status: int
    out: str
    err: str


class Command:
    """Runs `torchevdown` in this process."""

    def __init__(self, capsys):
        self._capsys = capsys

    def __call__(self, *words):
        status = main([str(word) for word in words])
        return Result(status, *self._capsys.readouterr())

    def succeeds(self, *words):
        result = self(*words)
        assert result.status == 0, result.err
        return result

    def refuses(self, cause, *words):
        result = self(*words)
        assert result.status == 1
        assert len(result.err.splitlines()) == 1
        assert cause in result.err


@pytest.fixture
def cli(capsys):
    return Command(capsys)


@pytest.fixture
def source(tmp_path):
    write(tmp_path / "in.raw", EVENTS, SIZE)
    return tmp_path / "in.raw"


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"
