"""Long calls of libsinga, which Ctrl-C can stop."""

import atexit
import contextlib
import ctypes
import queue
import sys
import threading
import warnings
from collections.abc import Callable, Generator
from functools import partial
from typing import Any, Generic, TypeVar

from singa import _progress
from singa._errors import Notice
from singa._library import Callbacks, Handle, OnText, library

Result = TypeVar("Result")

# A signal that comes just before a wait, or to another thread, does not end that wait.
_WAKING_SECONDS = 0.1


def _show_notice(notice: bytes) -> None:
    _progress.show(b"singa: note: " + notice)


def warn(notice: bytes, stacklevel: int = 1) -> None:
    warnings.warn(notice.decode(), Notice, stacklevel=stacklevel + 1)


_running: set["Call[Any]"] = set()


@atexit.register
def _end_calls() -> None:
    """A stream that nobody reads to its end must not run on while the interpreter ends."""
    for call in list(_running):
        call.finish()


class Call(Generic[Result]):
    """Runs a function of libsinga on a thread of its own, and its callbacks on the caller's.

    Python handles Ctrl-C only between its own instructions, and loses what a callback of ctypes
    raises. So the caller's thread waits here, and not in the library.
    """

    def __init__(self) -> None:
        self._stop = Handle(library.SingaStopFlagFree, library.SingaStopFlagCreate)
        self._events: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._stopped = False
        self._failure: BaseException | None = None
        self._done = threading.Event()
        self.callbacks = Callbacks(stop=self._stop._as_parameter_)
        self.callbacks.on_notice = OnText(self.relay(_show_notice))

    def relay(self, function: Callable[..., object], wait: bool = False) -> Callable[..., None]:
        """Return a callback for the library, which has the caller's thread call `function`."""

        def callback(_user: object, *arguments: object) -> None:
            self._events.put(partial(function, *arguments))
            if wait:
                handled = threading.Event()
                self._events.put(handled.set)
                while not self._stopped and not handled.wait(0.05):
                    pass

        return callback

    def stop(self) -> None:
        library.SingaStopFlagSet(self._stop)
        self._stopped = True

    def finish(self) -> None:
        """Stop the library, and wait for it."""
        self.stop()
        _running.discard(self)
        # While the interpreter ends, the other thread could never say that it is done.
        while not sys.is_finalizing() and not self._done.wait(_WAKING_SECONDS):
            pass

    def run(self, function: Callable[[Any], Result]) -> Result:
        """Call `function` with a pointer to the callbacks, and wait for it."""
        for _ in self.stream(function):
            pass
        result = self.result
        del self.result  # The callbacks keep this call alive until the next garbage collection.
        return result

    def stream(self, function: Callable[[Any], Result]) -> Generator[Any, None, None]:
        """The same, but yield what each relayed function returns.

        Whatever ends the loop early, such as Ctrl-C, sets the stop flag and waits for the library,
        which may save a checkpoint. A second Ctrl-C ends that wait.
        """
        _running.add(self)
        threading.Thread(target=self._work, args=(function,), name="singa", daemon=True).start()
        try:
            while (event := self._next_event()) is not None:
                yield event()
        finally:
            self.finish()
        if self._failure is not None:
            raise self._failure.with_traceback(None)

    def _next_event(self) -> Callable[[], object] | None:
        while True:
            with contextlib.suppress(queue.Empty):
                return self._events.get(timeout=_WAKING_SECONDS)

    def _work(self, function: Callable[[Any], Result]) -> None:
        try:
            self.result = function(ctypes.byref(self.callbacks))
        except BaseException as failure:
            self._failure = failure
        finally:
            self._done.set()
            self._events.put(None)
