"""The same as `grouprw test`."""

import sys

from grouprw.cli.main import main

if __name__ == "__main__":
    main(["test", *sys.argv[1:]])
