"""The same as `grouprw train`."""

import sys

from grouprw.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
