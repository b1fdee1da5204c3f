"""How kernels are compiled.

Kernels are plain Python that Numba can compile. Loading Numba takes most of a second, so a process
runs its first small jobs from the same source uncompiled. Both ways give the same bits.

One trap: Numba may discard a write through a tuple that the same function built, as in
`pair = Pair(a, b); pair.a[0] = 1`. Write through the array itself.
"""

import os
import threading
from collections.abc import Callable
from functools import partial
from typing import Any, Generic, ParamSpec, TypeVar, cast

import numpy as np

from pgm.runtime.kernel_cache import KernelCache
from pgm.runtime.signals import DeferredSignals
from pgm.tuning import TUNING

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Numba's helpers inherit their first caller's fastmath unless told, and it turns -inf into NaN.
_OPTIONS = {"fastmath": False, "error_model": "numpy"}
# Code that allocates nothing can drop reference counts, which cost more than a small step does.
_NO_ALLOCATION = {"_nrt": False}

_IS_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

_helpers: list[Any] = []
_loading = threading.Lock()
_interpreter_seconds_left = 0.3


def helper(*, inline: bool = False, allocates: bool = False) -> Callable[[F], F]:
    """Let kernels call a function.

    `inline` folds constant arguments, such as the semiring, into each caller.
    """

    return partial(_registered, {"forceinline": inline, "_nrt": allocates})


def accessor(function: F) -> F:
    """Let kernels call a function that returns a view, by pasting its body into theirs.

    It must not branch: Numba loses track of pasted variables across branches.
    """
    return _registered({"inline": "always", "_nrt": True}, function)


def _registered(options: dict[str, Any], function: F) -> F:
    vars(function)["numba_options"] = _OPTIONS | options
    _helpers.append(function)
    return function


class Kernel(Generic[P, R]):
    """A function that is compiled when first called."""

    def __init__(self, source: Callable[P, R], allocates: bool, has_fixed_types: bool) -> None:
        self._source, self._has_fixed_types = source, has_fixed_types
        self._options = {**_OPTIONS, "nogil": True, **({} if allocates else _NO_ALLOCATION)}
        self._compiled: Callable[P, R] | None = None

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return (self._compiled or self._load())(*args, **kwargs)

    def compiled_if_slower_than(self, interpreted_seconds: float) -> Callable[P, R]:
        """The quicker way to run a job that would take this long uncompiled."""
        global _interpreter_seconds_left
        if TUNING.compiles is False:
            return self._interpreted
        if TUNING.compiles or interpreted_seconds >= _interpreter_seconds_left:
            return self._compiled or self._load()
        _interpreter_seconds_left -= interpreted_seconds
        return self._interpreted

    def _interpreted(self, *args: P.args, **kwargs: P.kwargs) -> R:
        with np.errstate(all="ignore"):
            return self._source(*args, **kwargs)

    def _load(self) -> Callable[P, R]:
        global _interpreter_seconds_left
        if _IS_DISABLED:
            return self._interpreted
        with DeferredSignals(), _loading:  # an import that is cut short cannot be done again
            from pgm.runtime import compiler

            _interpreter_seconds_left = 0.0
            if self._compiled is None:
                files = KernelCache(cast("Any", self._source), self._options)
                dispatcher = compiler.dispatcher_for(self._source, self._options, _helpers, files)
                self._compiled = partial(self._call_and_bind, dispatcher)
            return self._compiled

    def _call_and_bind(self, dispatcher: Any, *args: Any) -> Any:
        from pgm.runtime import compiler

        result = _undisturbed(dispatcher, *args)
        function = (
            dispatcher.get_overload(dispatcher.signatures[0])
            if self._has_fixed_types
            else dispatcher
        )
        self._compiled = (
            partial(_undisturbed, function) if compiler.returns_arrays(dispatcher) else function
        )
        return result


def _undisturbed(function: Callable[..., R], *args: Any) -> R:
    with DeferredSignals():
        return function(*args)


def kernel(
    *, allocates: bool = False, has_fixed_types: bool = False
) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """Mark a function that Python calls and Numba compiles.

    `has_fixed_types` promises that every call has the first one's types. Not matching them saves
    microseconds.
    """
    return lambda source: Kernel(source, allocates, has_fixed_types)
