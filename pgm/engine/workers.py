"""Tasks on someone else's executor, with their large inputs sent to each worker once.

Dask holds such an input as a future, and makes it again if a worker is lost. Any other executor's workers keep
inputs by key: a task carries only keys, and is sent again with the inputs if its worker lacks them.
"""

import os
import sys
from collections import OrderedDict
from collections.abc import Callable, Sequence
from threading import Lock
from typing import Any, NamedTuple, TypeVar
from warnings import catch_warnings, filterwarnings
from weakref import WeakValueDictionary

from pgm.engine.threads import map_in_threads
from pgm.errors import InvalidQuestion

R = TypeVar("R")
_MOST_KEPT = 256, 2e9  # inputs, and their bytes, past which a worker forgets the longest unused


class Shared:
    """An input of many tasks. Pass it among a task's arguments, and the function gets its value."""

    def __init__(self, value: Any) -> None:
        self.value, self.key, self.future = value, os.urandom(16).hex(), None
        _here[self.key] = self


class _Key(NamedTuple):
    key: str
    pickled: bytes | None = None


class _Lacking(NamedTuple):
    worker: tuple[str, int]
    keys: tuple[str, ...]


class _Held:
    """Dask moves a task to its inputs, and not the reverse, if it knows that they are large."""

    def __init__(self, pickled: bytes) -> None:
        import pickle

        self.value, self._size = pickle.loads(pickled), len(pickled)

    def __sizeof__(self) -> int:
        return self._size


_here: WeakValueDictionary[str, Shared] = WeakValueDictionary()  # for workers that are threads, or forked later
_kept: OrderedDict[str, _Held] = OrderedDict()
_keeping = Lock()


def checked_executor(executor: Any) -> Any:
    if executor is not None and not callable(getattr(executor, "submit", None)):
        raise InvalidQuestion(f"executor must be a concurrent.futures.Executor or a Dask client, not {executor!r:.60}")
    return executor


def map_on(
    executor: Any, function: Callable[..., R], tasks: Sequence[tuple[Any, ...]], n_jobs: int | None = 1
) -> list[R]:
    """`function(*task)` for each task, in order. Without an executor, on `n_jobs` threads here."""
    if executor is None:
        plain = [[each.value if isinstance(each, Shared) else each for each in task] for task in tasks]
        return map_in_threads(lambda task: function(*task), plain, n_jobs)
    dask, client = sys.modules.get("distributed"), getattr(executor, "_client", executor)
    if dask and isinstance(client, dask.Client):
        return _on_dask(client, getattr(executor, "_kwargs", {}), function, tasks)
    import pickle

    results: dict[int, R] = {}
    waiting: dict[int, Sequence[str]] = dict.fromkeys(range(len(tasks)), ())  # with the inputs that each is to carry

    def packed(argument: Any, carried: Sequence[str]) -> Any:
        if not isinstance(argument, Shared):
            return argument
        return _Key(argument.key, pickle.dumps(argument.value) if argument.key in carried else None)

    while waiting:
        futures = [
            executor.submit(_with_kept, function, *(packed(each, carried) for each in tasks[number]))
            for number, carried in waiting.items()
        ]
        try:
            answers = {number: future.result() for number, future in zip(waiting, futures, strict=True)}
        finally:
            for future in futures:
                future.cancel()
        before, waiting, asked = waiting, {}, set[tuple[Any, str]]()
        for number, answer in answers.items():
            if isinstance(answer, _Lacking):
                waiting[number] = [*before[number], *(key for key in answer.keys if (answer.worker, key) not in asked)]
                asked.update((answer.worker, key) for key in answer.keys)
            else:
                results[number] = answer
    return [results[number] for number in range(len(tasks))]


def _with_kept(function: Callable[..., R], *arguments: Any) -> R | _Lacking:
    import platform

    found = {each.key: _kept_for(each) for each in arguments if isinstance(each, _Key)}
    if lacking := tuple(key for key, holder in found.items() if holder is None):
        return _Lacking((platform.node(), os.getpid()), lacking)
    return function(*(found[each.key].value if isinstance(each, _Key) else each for each in arguments))


def _kept_for(wanted: _Key) -> Any:
    with _keeping:
        if wanted.key in _kept:
            _kept.move_to_end(wanted.key)
        elif wanted.pickled is not None:
            while _kept and (len(_kept) >= _MOST_KEPT[0] or sum(map(sys.getsizeof, _kept.values())) > _MOST_KEPT[1]):
                _kept.popitem(last=False)
            _kept[wanted.key] = _Held(wanted.pickled)
        return _kept.get(wanted.key) or _here.get(wanted.key)


def _on_dask(
    client: Any, options: dict[str, Any], function: Callable[..., R], tasks: Sequence[tuple[Any, ...]]
) -> list[R]:
    import cloudpickle

    def packed(argument: Any) -> Any:
        if not isinstance(argument, Shared):
            return _Plain(argument)
        if argument.future is None:
            argument.future = client.submit(_Held, cloudpickle.dumps(argument.value), **options)
        return argument.future

    options = {**options, "pure": False}
    with catch_warnings():  # the scheduler's copy is what lets a lost input be made again
        filterwarnings("ignore", "Sending large graph")
        futures = [client.submit(_with_held, _Plain(function), *map(packed, task), **options) for task in tasks]
    try:
        return list(client.gather(futures))
    except BaseException:
        client.cancel(futures)
        raise


class _Plain:
    """Dask would search a bare list or tuple for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _with_held(function: _Plain, *arguments: _Held | _Plain) -> Any:
    return function.value(*(each.value for each in arguments))
