"""Train a classifier on downscaled events. `--help` lists the options."""

from torchevdown.training._app import main

if __name__ == "__main__":
    main()
