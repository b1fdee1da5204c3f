"""Compiling a kernel with Numba.

No other file uses Numba's private parts, which is why its version is bounded.
"""

import pickle
import sys
from functools import cache
from typing import Any

import numba
from numba import types
from numba.core import event, serialize
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.extending import register_jitable

from pgm.runtime import vector_instructions  # noqa: F401  # importing it registers the operations
from pgm.runtime.kernel_cache import KernelCache, checksum
from pgm.runtime.progress import is_watched
from pgm.runtime.signals import DeferredSignals, deliver_deferred

_registered: set[Any] = set()


def dispatcher_for(
    source: Any, options: dict[str, Any], helpers: list[Any], files: KernelCache
) -> Any:
    """A function that loads or compiles the source for the types of each call."""
    for helper in helpers:
        if helper not in _registered:
            register_jitable(**helper.numba_options)(helper)
            _registered.add(helper)
    dispatcher = numba.njit(**options)(source)
    dispatcher._cache, compile_or_load = _Cache(files), dispatcher.compile

    def compile_safely(signature: Any) -> Any:
        """An exception in LLVM's callbacks would be lost, or leave the compiler half changed."""
        with DeferredSignals(), event.install_listener("numba:run_pass", _BetweenPasses()):
            return compile_or_load(signature)

    dispatcher.compile = compile_safely
    return dispatcher


def returns_arrays(dispatcher: Any) -> bool:
    """Handing back an array or a named tuple runs Python code, where an exception crashes."""
    kind = dispatcher.nopython_signatures[0].return_type
    parts = kind.types if isinstance(kind, types.Tuple | types.UniTuple) else [kind]
    return not all(
        isinstance(each, types.Number | types.Boolean | types.NoneType) for each in parts
    )


class _BetweenPasses(event.Listener):  # type: ignore[misc]
    def on_start(self, _: Any) -> None:
        _announce()
        deliver_deferred()

    def on_end(self, _: Any) -> None:
        """The listener interface requires this."""


@cache
def _announce() -> None:
    if is_watched():
        print("pgm: compiling kernels; later runs will reuse them", file=sys.stderr)


class _Cache:
    """What a dispatcher asks of its cache.

    Numba's own fails on a damaged file, and misses edits in other files.
    """

    cache_path = None

    def __init__(self, files: KernelCache) -> None:
        self._files = files

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (data := self._files.read(_target(signature, context.codegen()))) is None:
            return None
        rtsys.initialize(context)
        return CompileResult._rebuild(context, *pickle.loads(data))

    def save_overload(self, signature: Any, result: Any) -> None:
        self._files.write(_target(signature, result.codegen), serialize.dumps(result._reduce()))


def _target(signature: Any, codegen: Any) -> str:
    checks = numba.config.BOUNDSCHECK
    target = numba.__version__, codegen.magic_tuple(), checks, list(map(_layout, signature))
    return checksum(repr(target).encode())


def _layout(kind: Any) -> Any:
    """A named tuple's type prints neither its fields nor its module; the code depends on both."""
    if isinstance(kind, types.BaseNamedTuple):
        return kind.instance_class, kind.fields, list(map(_layout, kind.types))
    return str(kind)
