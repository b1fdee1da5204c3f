"""Serial kernels on a pool of threads, which survives forks and calls from other threads.

Work is cut into pieces by its size alone and results come back in order, so the number of threads
never changes a result.
"""

import os
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache
from queue import SimpleQueue
from typing import Any, TypeVar

from pgm.runtime.machine import n_cores

T = TypeVar("T")
R = TypeVar("R")


class _Pool:
    """The standard pool refuses work after the main thread ends, and Ctrl-C can leave it locked."""

    def __init__(self) -> None:
        self._jobs: SimpleQueue[Callable[[], None]] = SimpleQueue()
        self._n_threads = 0

    def run_on(self, n_threads: int, job: Callable[[], None]) -> None:
        with suppress(RuntimeError):
            # No more threads can start, so the caller does more of the work.
            while self._n_threads < n_threads:
                threading.Thread(target=self._serve, name="pgm", daemon=True).start()
                self._n_threads += 1
        for _ in range(min(n_threads, self._n_threads)):
            self._jobs.put(job)

    def _serve(self) -> None:
        while True:
            self._jobs.get()()


@cache
def _pool(process: int) -> _Pool:
    """Keyed by process, because a forked child inherits a pool but not its threads."""
    return _Pool()


def map_in_threads(
    function: Callable[[T], R], pieces: Sequence[T], n_jobs: int | None = None
) -> list[R]:
    """`list(map(function, pieces))` on up to `n_jobs` threads, the caller's among them."""
    n_threads = min(len(pieces), n_jobs or n_cores()) if len(pieces) > 1 else 1
    if n_threads == 1:
        return [function(piece) for piece in pieces]
    results: list[Any] = [None] * len(pieces)
    waiting = list(reversed(range(len(pieces))))
    errors: list[BaseException] = []
    busy: list[threading.Lock] = []  # one for each helper that has started, held while it works

    def work() -> None:
        try:
            while True:
                try:
                    index = waiting.pop()
                except IndexError:
                    return
                results[index] = function(pieces[index])
        finally:
            waiting.clear()  # after an error or Ctrl-C, the others stop at their next piece

    def help_out() -> None:
        with (lock := threading.Lock()):
            busy.append(lock)
            try:
                work()
            except BaseException as error:
                errors.append(error)

    try:
        _pool(os.getpid()).run_on(n_threads - 1, help_out)
        work()
    finally:
        waiting.clear()
        for lock in busy:
            with lock:
                pass
    if errors:
        raise errors[0]
    return results
