"""The `torchevdown` command.

Each subcommand is a module with `add_arguments(parser)` and `run(arguments) -> int`. None imports
anything heavy at module level, so that help is instant.
"""

from torchevdown.cli._main import main

__all__ = ["main"]
