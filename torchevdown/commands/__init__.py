"""One module a subcommand, with `add_arguments(parser)` and `run(arguments) -> int`.

None imports anything heavy at module level, so that help is instant.
"""
