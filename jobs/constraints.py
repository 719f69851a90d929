"""The spark-submit entry of `kglib constraints`."""

import sys

from kglib.cli import main

if __name__ == "__main__":
    main(["constraints", *sys.argv[1:]])
