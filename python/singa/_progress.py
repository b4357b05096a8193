"""Shows libsinga's progress on sys.stderr, which may be a terminal, a notebook or a log."""

import atexit
import contextlib
import ctypes
import os
import sys

from singa._library import CountColumns, Display, OnText, check, library

_NOTEBOOK_COLUMNS = 100


class _Stderr:
    """A bar is redrawn after a carriage return, which terminals and notebooks both know."""

    def __init__(self) -> None:
        self._bar = 0  # The length of the one that shows.

    def print(self, _user: object, line: bytes) -> None:
        self.draw_bar(None, b"")
        self._write(line.decode() + "\n")

    def draw_bar(self, _user: object, bar: bytes) -> None:
        if bar or self._bar:
            self._write("\r" + bar.decode().ljust(self._bar) + ("" if bar else "\r"))
        self._bar = len(bar)

    @staticmethod
    def columns(_user: object) -> int:
        if type(sys.stderr).__module__.startswith("ipykernel"):
            return _NOTEBOOK_COLUMNS
        with contextlib.suppress(AttributeError, OSError, ValueError):
            if os.environ.get("TERM") != "dumb":
                return os.get_terminal_size(sys.stderr.fileno()).columns or 80
        return 0

    @staticmethod
    def _write(text: str) -> None:
        # A log that cannot be written does not stop a run.
        with contextlib.suppress(AttributeError, OSError, ValueError):
            sys.stderr.write(text)
            sys.stderr.flush()


_stderr = _Stderr()
_display = Display(
    None, OnText(_stderr.print), OnText(_stderr.draw_bar), CountColumns(_stderr.columns)
)


def show(line: bytes) -> None:
    """Print a line above the bar."""
    _stderr.print(None, line)


def install() -> None:
    """Make sys.stderr the library's display, until the interpreter ends."""
    check(library.SingaSetDisplay(ctypes.byref(_display)))
    atexit.register(library.SingaSetDisplay, None)
