"""Kernels, and the one rule for when they are compiled.

A kernel is plain Python that Numba can compile. A process compiles or loads one only when it has
spent, or is about to spend, as long without it as that would take. Until then the same source runs
uncompiled, with NumPy in place of its long loops. Both ways give the same bits.

Seconds are counted from estimates and never timed, so that the rule is the same on any machine.

One trap: Numba may discard a write through a tuple that the same function built, as in
`pair = Pair(a, b); pair.a[0] = 1`. Write through the array itself.
"""

import os
import sys
import threading
import time
from collections.abc import Callable, Collection, Sequence
from functools import partial
from operator import attrgetter
from typing import Any, Concatenate, Generic, ParamSpec, TypeVar, cast

import numpy as np

from pgm.runtime.definitions import HELPERS, Helper, KernelSource
from pgm.runtime.kernel_cache import KernelCache
from pgm.runtime.signals import DeferredSignals
from pgm.tuning import TUNING

P = ParamSpec("P")
R = TypeVar("R")
F = TypeVar("F", bound=Callable[..., Any])

# Seconds: to import Numba, to make it ready to compile, and to load one kernel from the cache.
IMPORT_SECONDS, SET_UP_SECONDS, LOAD_SECONDS = 0.3, 0.5, 0.01

IS_DISABLED = os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0")

KERNELS: list["Kernel[..., Any]"] = []
_loading = threading.RLock()


def helper(
    *, inline: bool = False, allocates: bool = False, uncompiled: Callable[..., Any] | None = None
) -> Callable[[F], F]:
    """Let kernels call a function.

    `inline` folds constant arguments, such as the semiring, into each caller. `uncompiled` does the
    same job in NumPy, and is what Python calls.
    """

    def register(function: F) -> F:
        called = cast("F", uncompiled or function)
        HELPERS[called] = Helper(function, inline, allocates)
        return called

    return register


class Kernel(Generic[P, R]):
    def __init__(
        self,
        source: KernelSource,
        compile_seconds: float,
        has_fixed_types: bool = False,
        uncompiled: Callable[..., R] | None = None,
    ) -> None:
        self.source, self.compile_seconds = source, compile_seconds
        self.files = KernelCache(source)
        self._has_fixed_types, self._python = has_fixed_types, uncompiled or source.function
        self.seconds_spent = self.seconds_waited = 0.0
        self._is_cached: bool | None = None
        self.compiled: Callable[P, R] | None = None
        self.unchecked: Any = None  # the same, for arguments that are sure to have its types
        self.dispatcher: Any = None
        self.address = 0  # for `call_at`, once it is loaded
        KERNELS.append(self)

    def compiled_if_slower_than(self, seconds: float) -> Callable[P, R]:
        """The way to run a job that would take this long uncompiled."""
        if self.compiled and TUNING.compiles is not False:
            return self.compiled
        return cast("Callable[P, R]", self.compiled) if pays([self], seconds) else self.uncompiled

    @property
    def price(self) -> float:
        return LOAD_SECONDS if self.is_cached else self.compile_seconds

    @property
    def is_cached(self) -> bool:
        if self._is_cached is None:
            self._is_cached = self.files.exist()
        return self._is_cached

    def load(self, may_compile: bool = True) -> None:
        """Take the kernel from the cache, or else compile it if that is allowed."""
        with DeferredSignals(), _loading:  # an import that is cut short cannot be done again
            if self.compiled or IS_DISABLED or not (may_compile or self.is_cached):
                return
            start = time.monotonic()
            from pgm.runtime import compiler

            dispatcher = compiler.load(self.source, self.files, self.compile_seconds, may_compile)
            self.seconds_waited += time.monotonic() - start
            if dispatcher is None:
                self._is_cached = False
                return
            ways = [dispatcher, compiler.direct_call(dispatcher)]
            if self.source.constant is not None:
                ways = [partial(_with_one_tuple, each) for each in ways]
            if compiler.returns_arrays(dispatcher):
                ways = [partial(_undisturbed, each) for each in ways]
            self.unchecked = ways[1]
            self.dispatcher, self.address = dispatcher, compiler.address_of(dispatcher)
            self.compiled = ways[self._has_fixed_types]

    def uncompiled(self, *args: P.args, **kwargs: P.kwargs) -> R:
        constant = () if self.source.constant is None else (self.source.constant,)
        with np.errstate(all="ignore"):
            result: R = self._python(*constant, *args, **kwargs)
        return result


Kernels = Sequence[Kernel[..., Any]]
_is_loaded = attrgetter("compiled")


def seconds_waited() -> float:
    """For kernels to compile or load, since the process began."""
    return sum(each.seconds_waited for each in KERNELS)


def pays(kernels: Kernels, seconds: float) -> bool:
    """Whether the kernels are there for a job that needs them all. If not, its time is spent."""
    if (all(map(_is_loaded, kernels)) and TUNING.compiles is not False) or foresee(
        kernels, seconds
    ):
        return True
    lacking = [each for each in kernels if each.compiled is None]
    total = sum(each.compile_seconds for each in lacking)
    for each in lacking:
        each.seconds_spent += seconds * each.compile_seconds / total
    return False


def foresee(kernels: Kernels, seconds: float) -> bool:
    """Make the kernels ready if jobs that would take this long without them earn their price."""
    if TUNING.compiles is False or IS_DISABLED:
        return False
    while lacking := [each for each in kernels if each.compiled is None]:
        if not (TUNING.compiles or _have_earned(lacking, seconds)):
            return False
        # A file may prove to be damaged or for another processor, and then the price is higher.
        for each in sorted(lacking, key=lambda each: not each.is_cached):
            each.load(may_compile=bool(TUNING.compiles) or not each.is_cached)
            if each.compiled is None:
                break
    return True


def _have_earned(kernels: Kernels, seconds_ahead: float) -> bool:
    """They must earn their own prices. All that have done so share the price of starting Numba."""
    used = [each for each in KERNELS if each.seconds_spent and each.compiled is None]
    if sum(each.seconds_spent for each in used) + seconds_ahead < _start_seconds(False):
        return False  # without a look at the cache, which a small job should not wait for
    own = seconds_ahead + sum(each.seconds_spent - each.price for each in kernels)
    others = sum(max(each.seconds_spent - each.price, 0.0) for each in used if each not in kernels)
    to_compile = not all(each.is_cached for each in kernels)
    return own >= 0.0 and own + others >= _start_seconds(to_compile)


def _start_seconds(to_compile: bool) -> float:
    compiler = sys.modules.get("pgm.runtime.compiler")
    is_set_up = getattr(compiler, "has_compiled", False)
    return IMPORT_SECONDS * (compiler is None) + SET_UP_SECONDS * (to_compile and not is_set_up)


def _with_one_tuple(variant: Callable[..., R], *args: Any) -> R:
    return variant(args)


def _undisturbed(function: Callable[..., R], *args: Any) -> R:
    with DeferredSignals():
        return function(*args)


def kernel(
    compile_seconds: float,
    *,
    allocates: bool = False,
    has_fixed_types: bool = False,
    uncompiled: Callable[..., Any] | None = None,
) -> Callable[[Callable[P, R]], Kernel[P, R]]:
    """Mark a function that Python calls, and that Numba compiles for its annotated types.

    `has_fixed_types` promises that every call has those types. Not checking saves microseconds.
    The benchmark `compiling` measures `compile_seconds`.
    """
    return lambda function: Kernel(
        KernelSource(function, allocates), compile_seconds, has_fixed_types, uncompiled
    )


def variants(
    compile_seconds: dict[int, float],
    *,
    allocates: bool = False,
    uncompiled: Callable[..., Any] | None = None,
    rolled: Collection[int] = (),
) -> Callable[[Callable[Concatenate[int, P], R]], dict[int, Kernel[P, R]]]:
    """As `kernel`, but one for each of these values of the first argument, which is built in.

    The loops of the `rolled` ones are left as they are written.
    """
    return lambda function: {
        constant: Kernel(
            KernelSource(function, allocates, constant, constant not in rolled),
            seconds,
            False,
            uncompiled,
        )
        for constant, seconds in compile_seconds.items()
    }
