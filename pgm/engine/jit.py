"""How kernels are compiled.

Kernels are plain Python that Numba can compile. Loading Numba takes most of a second, so a process
runs its first small jobs from the same source uncompiled. Both ways give the same bits.

One trap: Numba may discard a write through a tuple that the same function built, as in
`pair = Pair(a, b); pair.a[0] = 1`. Write through the array itself.
"""

import sys
import threading
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from types import FunctionType
from typing import Any, Generic, ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Numba's helpers inherit their first caller's fastmath unless told, and it turns -inf into NaN.
_OPTIONS = {"fastmath": False, "error_model": "numpy"}
# Code that allocates nothing can drop reference counts, which cost more than a small step does.
_NO_ALLOCATION = {"_nrt": False}

_helpers: dict[Any, dict[str, Any]] = {}
_registered: set[Any] = set()
_loading = threading.Lock()
_interpreter_seconds_left = 0.3


def helper(*, inline: bool = False, allocates: bool = False) -> Callable[[F], F]:
    """Let kernels call a function. `inline` folds constant arguments, such as the semiring, into each caller."""

    def register(function: F) -> F:
        _helpers[function] = {**_OPTIONS, "forceinline": inline, "_nrt": allocates}
        return function

    return register


def accessor(function: F) -> F:
    """Let kernels call a function that returns a view, by pasting its body into theirs.

    It must not branch: Numba loses track of pasted variables across branches.
    """
    _helpers[function] = {**_OPTIONS, "inline": "always", "_nrt": True}
    return function


class Kernel(Generic[P, R]):
    """A function that is compiled when first called."""

    def __init__(self, source: Callable[P, R], allocates: bool, has_fixed_types: bool) -> None:
        self._source, self._has_fixed_types = source, has_fixed_types
        self._options = {**_OPTIONS, "nogil": True, **({} if allocates else _NO_ALLOCATION)}
        self._compiled: Callable[P, R] | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._compiled or self._load())(*args, **kwargs)

    def costing(self, interpreted_seconds: float) -> Callable[P, R]:
        """The quicker way to run a job that would take this long uncompiled."""
        global _interpreter_seconds_left
        if interpreted_seconds >= _interpreter_seconds_left:
            return self._compiled or self._load()
        _interpreter_seconds_left -= interpreted_seconds
        return self._interpreted

    def _interpreted(self, *args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return self._source(*args, **kwargs)

    def _load(self) -> Callable[P, R]:
        global _interpreter_seconds_left
        with _loading:
            _interpreter_seconds_left = 0.0
            if self._compiled is None:
                self._compiled = _compile(self._source, self._options)
                if self._has_fixed_types:
                    self._compiled = partial(self._call_and_bind, self._compiled)
            return self._compiled

    def _call_and_bind(self, dispatcher: Any, *args: Any) -> Any:
        result = dispatcher(*args)
        self._compiled = dispatcher.get_overload(dispatcher.signatures[0])
        return result


def kernel(*, allocates: bool = False, has_fixed_types: bool = False) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """Mark a function that Python calls and Numba compiles.

    `has_fixed_types` promises that every call has the first one's types. Not matching them saves microseconds.
    """
    return lambda source: Kernel(source, allocates, has_fixed_types)


def _compile(source: Any, options: dict[str, Any]) -> Any:
    import numba
    from filelock import FileLock
    from numba.extending import register_jitable

    from pgm.engine import lanes_llvm

    _announce_compilation()
    for function in _helpers.keys() - _registered:
        register_jitable(**_helpers[function])(function)
        _registered.add(function)
    # Numba's cache watches only the kernel's own file, so the helpers' files go into its name.
    stamp = zlib.crc32(
        b"".join(Path(file).read_bytes() for file in sorted({lanes_llvm.__file__, *_files_behind(source)}))
    )
    source.__qualname__ = f"{source.__name__}_{stamp:08x}"
    try:
        dispatcher = numba.njit(cache=True, **options)(source)
    except RuntimeError:  # no folder is writable
        return numba.njit(**options)(source)
    compile_or_load, lock = dispatcher.compile, Path(dispatcher.stats.cache_path, f"{source.__qualname__}.lock")

    def one_process_at_a_time(signature: Any) -> Any:
        """Two that save a kernel at once can file one's code under the other's types. This also compiles it once."""
        with FileLock(lock, mode=0o666):
            return compile_or_load(signature)

    dispatcher.compile = one_process_at_a_time
    return dispatcher


def _files_behind(function: FunctionType) -> set[str]:
    used = (function.__globals__.get(name) for name in function.__code__.co_names)
    callees = (each for each in used if isinstance(each, FunctionType) and each in _helpers)
    return {function.__code__.co_filename}.union(*map(_files_behind, callees))


@cache
def _announce_compilation() -> None:
    from numba.core import event

    class Notice(event.Listener):  # type: ignore[misc]
        told = False

        def on_start(self, started: Any) -> None:
            ours = started.data["dispatcher"].py_func.__module__.startswith("pgm.")
            if ours and not self.told and sys.stderr is not None and sys.stderr.isatty():
                self.told = True
                print("pgm: compiling kernels; later runs will reuse them", file=sys.stderr)

        def on_end(self, ended: Any) -> None:
            """The listener interface requires this."""

    event.register("numba:compile", Notice())
