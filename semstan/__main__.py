"""`python -m semstan` is the `semstan` command."""

import sys

from semstan.cli import main

if __name__ == "__main__":
    sys.exit(main())
