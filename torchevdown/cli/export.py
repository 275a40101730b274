"""`torchevdown export FILE FOLDER`."""

import argparse
from pathlib import Path

from torchevdown.cli import flags
from torchevdown.cli.messages import note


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
    flags.add_method_options(parser, default="lif_mutual")
    flags.add_reader_options(parser)


def run(arguments: argparse.Namespace) -> int:
    import numpy as np

    from torchevdown import LIFPool
    from torchevdown.export import map_to_board, write_folder
    from torchevdown.export._folder import check_destination
    from torchevdown.io import EVENT_DTYPE

    check_destination(arguments.folder)
    reader = flags.open_reader(arguments.input, arguments)
    down = flags.make_downscaler(arguments, flags.announced_size(reader), reader)
    if not isinstance(down, LIFPool):
        raise ValueError(
            f"{type(down).__name__} is not a spiking network; export --method lif_mutual or "
            "lif_separate, or a checkpoint of one"
        )
    events = np.concatenate([np.empty(0, EVENT_DTYPE), *reader])
    if arguments.board:
        report = map_to_board(down, events, arguments.board, burst=arguments.burst)
        print(report)
        if not report.fits:
            note("torchevdown: nothing was written; without --board it is exported as it is")
            return 1
    folder = write_folder(
        down, events, arguments.folder,
        burst=arguments.burst, note=f"{down} on {arguments.input.name}", with_nir=arguments.nir,
    )  # fmt: skip
    print(f"Wrote {folder}. In it, run `python run.py spinnaker` or `python run.py nest`.")
    return 0
