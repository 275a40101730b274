"""`torchevdown export FILE FOLDER`."""

import argparse
from pathlib import Path

from torchevdown.cli import _flags as flags
from torchevdown.cli._messages import note, print_notes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("input", type=Path, metavar="FILE", help="the recording that the network will play")
    add("folder", type=Path, metavar="FOLDER", help="a new folder for the script and its data")
    add(
        "--board", choices=("spinn3", "spinn5"),
        help="first report how it maps on this virtual board, and stop if it does not fit",
    )  # fmt: skip
    add(
        "--burst", type=int, metavar="N",
        help="events a SpiNNaker neuron must take in one step (default: the recording's most)",
    )  # fmt: skip
    add("--nir", action="store_true", help="add network.nir; needs --set synapse=current")
    add(
        "--nir-target", choices=("norse", "snntorch", "sinabs"),
        help="add network.nir for this library's importer (--nir is norse)",
    )  # fmt: skip
    add(
        "--dt", type=int, metavar="MICROSECONDS",
        help="the time step for --method adaptive (default 1000); a LIF pool's is --set dt=",
    )  # fmt: skip
    flags.add_method_options(parser, default="lif_mutual")
    flags.add_reader_options(parser)


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from torchevdown.export import map_to_board, to_nir, write_folder
    from torchevdown.export._folder import check_destination
    from torchevdown.io import EVENT_DTYPE
    from torchevdown.methods import AdaptivePool, LIFPool

    check_destination(arguments.folder)
    reader = flags.open_reader(arguments.input, arguments)
    down = flags.make_downscaler(arguments, flags.announced_size(reader), reader)
    if not isinstance(down, LIFPool | AdaptivePool):
        raise ValueError(
            f"{type(down).__name__} is not a spiking network; export --method lif_mutual, "
            "lif_separate or adaptive, or a checkpoint of one"
        )
    if nir_target := arguments.nir_target or ("norse" if arguments.nir else ""):
        to_nir(down, nir_target)  # Any refusal comes before the minutes that a mapping takes.
    events = np.concatenate([np.empty(0, EVENT_DTYPE), *reader])
    print_notes(reader)
    if arguments.board:
        report = map_to_board(down, events, arguments.board, dt=arguments.dt, burst=arguments.burst)
        print(report)
        if not report.fits:
            note("torchevdown: nothing was written; without --board it is exported as it is")
            return 1
    folder = write_folder(
        down, events, arguments.folder, dt=arguments.dt, burst=arguments.burst,
        note=f"{down} on {arguments.input.name}", with_nir=nir_target,
    )  # fmt: skip
    print(f"Wrote {folder}. In it, run `python run.py spinnaker` or `python run.py nest`.")
    return 0
