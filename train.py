"""Fine-tune a SLAYER classifier on downscaled events. `python train.py --help` lists the options."""

from torchevdown.training.app import main

if __name__ == "__main__":
    main()
