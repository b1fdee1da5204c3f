"""Tasks on someone else's executor.

Dask holds a large input as a future, so that a worker's tasks share one copy, which is made again
if a worker is lost. Any other executor is given the input with every task.
"""

import math
import sys
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar
from warnings import catch_warnings, filterwarnings

from pgm.runtime.threads import map_in_threads

R = TypeVar("R")

_FEW_PARTS, _MOST_PARTS, _LEAST_PART = 16, 256, 4096


class Shared:
    """An input of many tasks. Pass it among a task's arguments, and the function gets its value."""

    def __init__(self, value: Any) -> None:
        self.value, self.future = value, None


def parts_of(n_items: int) -> list[slice]:
    """Large enough to outweigh a task's overhead, and then as many as a large cluster can use."""
    size = math.ceil(n_items / _FEW_PARTS)
    if size > _LEAST_PART:
        size = max(_LEAST_PART, math.ceil(n_items / _MOST_PARTS))
    return [slice(first, first + size) for first in range(0, n_items, size)]


def map_on(
    executor: Any,
    function: Callable[..., R],
    tasks: Sequence[tuple[Any, ...]],
    n_jobs: int | None = 1,
) -> list[R]:
    """`function(*task)` for each task, in order. Without an executor, on `n_jobs` threads here."""
    dask = sys.modules.get("distributed")
    client = getattr(executor, "_client", executor)
    if dask and isinstance(client, dask.Client):
        return _on_dask(client, getattr(executor, "_kwargs", {}), function, tasks)
    plain = [[each.value if isinstance(each, Shared) else each for each in task] for task in tasks]
    if executor is None:
        return map_in_threads(lambda task: function(*task), plain, n_jobs)
    futures = [executor.submit(function, *task) for task in plain]
    try:
        return [future.result() for future in futures]
    finally:
        for future in futures:
            future.cancel()


class _Held:
    """Dask moves a task to its inputs, and not the reverse, if it knows that they are large."""

    def __init__(self, pickled: bytes) -> None:
        import pickle

        self.value, self._size = pickle.loads(pickled), len(pickled)

    def __sizeof__(self) -> int:
        return self._size


class _Plain:
    """Dask would search a bare list or tuple for tasks of its own."""

    def __init__(self, value: Any) -> None:
        self.value = value


def _on_dask(
    client: Any,
    options: dict[str, Any],
    function: Callable[..., R],
    tasks: Sequence[tuple[Any, ...]],
) -> list[R]:
    import cloudpickle

    submit = partial(client.submit, **{**options, "pure": False})

    def packed(argument: Any) -> Any:
        if not isinstance(argument, Shared):
            return _Plain(argument)
        if argument.future is None:
            argument.future = submit(_Held, cloudpickle.dumps(argument.value))
        return argument.future

    with catch_warnings():  # the scheduler's copy is what lets a lost input be made again
        filterwarnings("ignore", "Sending large graph")
        futures = [submit(_with_held, _Plain(function), *map(packed, task)) for task in tasks]
    try:
        return list(client.gather(futures))
    except BaseException:
        client.cancel(futures)
        raise


def _with_held(function: _Plain, *arguments: _Held | _Plain) -> Any:
    return function.value(*(each.value for each in arguments))
