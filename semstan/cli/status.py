"""What the command tells the shell."""

from enum import IntEnum


class Status(IntEnum):
    DONE = 0
    ERROR = 1
    USAGE = 2  # argparse's own
    NOT_CONVERGED = 3
    # As shells report these signals: 128 + SIGINT and 128 + SIGPIPE.
    INTERRUPTED = 130
    CLOSED_PIPE = 141
