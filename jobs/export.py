"""The spark-submit entry of `kglib export`."""

import sys

from kglib.cli import main

if __name__ == "__main__":
    main(["export", *sys.argv[1:]])
