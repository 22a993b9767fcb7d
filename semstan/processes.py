"""Child processes, for work that could crash or hang the caller's."""

import os
import subprocess
import sys


def start_module(module: str, *arguments: str, quiet: bool = False) -> "subprocess.Popen[bytes]":
    """Run a module with the packages that this process sees, and with pipes for its input and output."""
    return subprocess.Popen(
        [sys.executable, "-P", "-m", module, *arguments],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL if quiet else None,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))},
    )
