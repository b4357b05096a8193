"""The `singa` command of the Python package. It stands outside it, so that it imports no NumPy."""

import os
import signal
import sys
from pathlib import Path


def main() -> None:
    """Become the real command."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and so would its child.
        signal.signal(number, signal.SIG_DFL)
    os.execv(Path(__file__).parents[1] / "singa" / "bin" / "singa", ["singa", *sys.argv[1:]])
