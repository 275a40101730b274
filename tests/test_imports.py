"""Imports point one way, as docs/architecture.md draws them."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import torchevdown

PACKAGE = Path(torchevdown.__file__).parent
# A part may import from its own row and from those above it.
LAYERS = [
    "_kernels",
    "_arguments _atomic _checks _coordinates _device errors _events _geometry _grid _neuron",
    "_streams",
    "methods",
    "_downscalers _frames slayer",
    "presets io export",
    "pictures",
    "training",
    "study",
    "cli __init__ __main__",
]
DEPTH = {part: depth for depth, row in enumerate(LAYERS) for part in row.split()}


def imported_parts(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            assert not getattr(node, "level", 0), f"{path} has a relative import"
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            for alias in node.names:
                package, _, rest = (prefix + alias.name).partition(".")
                if package == "torchevdown":
                    part = rest.partition(".")[0]
                    yield part if part in DEPTH else "_downscalers"  # A top-level name.


def test_no_part_imports_from_a_later_layer():
    wrong = [
        f"{path.relative_to(PACKAGE)} imports {part}"
        for path in PACKAGE.rglob("*.py")
        for part in imported_parts(path)
        if DEPTH[part] > DEPTH[path.relative_to(PACKAGE).parts[0].removesuffix(".py")]
    ]
    assert not wrong


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import torchevdown.methods, torchevdown.io", "torch"),
        (
            "import numpy, torchevdown as d; d.LIFPool((4, 4), 2)(numpy.zeros(9, "
            "[('x', 'i2'), ('y', 'i2'), ('t', 'i8'), ('p', '?')]))",
            "lightning hydra tonic norse pyNN",
        ),
    ],
)
def test_heavy_libraries_load_only_when_needed(code, unwanted):
    check = f"{code}; import sys; print(*sys.modules)"
    run = subprocess.run([sys.executable, "-c", check], capture_output=True, text=True, check=True)
    assert not set(unwanted.split()) & set(run.stdout.split())
