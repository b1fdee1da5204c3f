"""Holding back Ctrl-C, and other signals that Python handles, where an exception would do harm."""

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, at ten times the cost
import threading
from contextlib import AbstractContextManager, nullcontext
from typing import Any, ClassVar

_NAMES = ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2"]
_NAMES += ["SIGALRM", "SIGVTALRM", "SIGPROF", "SIGXCPU"]
_SIGNALS = [getattr(_signal, name) for name in _NAMES if hasattr(_signal, name)]


class DeferredSignals:
    """Inside `with`, handlers wait.

    They run at the end of the outermost one, or at `deliver_deferred`.
    """

    outermost: ClassVar["DeferredSignals | None"] = None

    def __init__(self) -> None:
        self._handlers: dict[int, Any] = {}
        self._arrived: list[tuple[int, Any]] = []

    def __enter__(self) -> None:
        if DeferredSignals.outermost is not None or not _is_main_thread():
            return
        try:
            DeferredSignals.outermost = self
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._note)
        except BaseException:
            self.__exit__()
            raise

    def _note(self, number: int, frame: Any) -> None:
        self._arrived.append((number, frame))
        if DeferredSignals.outermost is not self:
            # It is over, but this handler is not yet put back.
            _signal.signal(number, self._handlers[number])
            self.deliver()

    def deliver(self) -> None:
        while self._arrived:
            number, frame = self._arrived.pop(0)
            self._handlers[number](number, frame)

    def __exit__(self, *_: object) -> None:
        if DeferredSignals.outermost is self:
            DeferredSignals.outermost = None
            for number, handler in self._handlers.items():
                _signal.signal(number, handler)
            self.deliver()


def deferred_if_brief(seconds: float) -> AbstractContextManager[None]:
    """Around several short calls that each defer signals, so that they pay for that only once."""
    return DeferredSignals() if seconds < 0.01 else nullcontext()


def deliver_deferred() -> None:
    """For a place in a long job at which an exception is safe."""
    if DeferredSignals.outermost is not None and _is_main_thread():
        DeferredSignals.outermost.deliver()


def _is_main_thread() -> bool:
    """The only one that runs handlers."""
    return threading.get_ident() == threading.main_thread().ident
