import sys

from torchevdown.cli import main

if __name__ == "__main__":
    sys.exit(main())
