"""The `torchevdown` command. It imports only the subcommand that was chosen."""

import argparse
import atexit
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from torchevdown.cli._messages import USER_ERRORS, note, one_line

_SUMMARIES = {
    "downscale": "downscale an event file, or a folder of them",
    "info": "describe event files",
    "view": "draw a recording beside downscaled versions of it",
    "export": "export a downscaler to neuromorphic tools and hardware",
    "train": "train a classifier on downscaled events; takes Hydra's arguments",
    "study": "compare the methods and write a report; takes Hydra's arguments",
}
_HYDRA_APPS = {"train": "torchevdown.training._app", "study": "torchevdown.study._app"}
_INTERRUPTED = 130


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line.

    Args:
        argv: The words after `torchevdown`. By default, those of this process.

    Returns:
        The exit status: 0, 1 for a problem with a file or a setting, or 130 after Ctrl-C.

    Raises:
        SystemExit: After `--help`, or with status 2 for a mistyped flag.
    """
    words = list(sys.argv[1:] if argv is None else argv) or ["--help"]
    try:
        if words[0] in _HYDRA_APPS:
            return _run_hydra_app(words[0], words[1:])
        if argv is None:
            _spare_the_collector()
        arguments = _parser(chosen=words[0]).parse_args(words)
        from torchevdown.io import EventFileWarning

        # The commands print the reader's notes, which say the same.
        with warnings.catch_warnings(action="ignore", category=EventFileWarning):
            return arguments.run(arguments)
    except USER_ERRORS as error:
        note(f"torchevdown: {one_line(error)}")
        return 1
    except KeyboardInterrupt:
        note("torchevdown: interrupted")
        return _INTERRUPTED


def _spare_the_collector() -> None:
    """Imports make most of a command's objects, and searching those for cycles finds nothing."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="torchevdown", description="Spatial downscaling of event-camera data."
    )
    subcommands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _SUMMARIES.items():
        subparser = subcommands.add_parser(
            name, help=summary, description=summary, allow_abbrev=False
        )
        if name == chosen:
            module = import_module(f"torchevdown.cli._{name}")
            module.add_arguments(subparser)
            subparser.set_defaults(run=module.run)
    return parser


def _run_hydra_app(name: str, words: list[str]) -> int:
    original, sys.argv = sys.argv, [f"torchevdown-{name}", *words]
    try:
        import_module(_HYDRA_APPS[name]).main()
    finally:
        sys.argv = original
    return 0
