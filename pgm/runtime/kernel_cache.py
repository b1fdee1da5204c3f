"""Compiled kernels on disk.

A file that is damaged, or a folder that cannot be written, only costs time.

A file is named for its kernel, a stamp of all the code and constants in it, and its target: the
processor, Numba's version and the arguments' types. It is written whole, under a checksum.
"""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, cached_property
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from pgm.runtime.definitions import HELPERS, KernelSource

_PACKAGE = Path(__file__).parents[1]
# Modules that shape every kernel.
_COMPILER = [
    "pgm.runtime.compiler",
    "pgm.runtime.vector_instructions",
]


class KernelCache:
    def __init__(self, source: KernelSource) -> None:
        self._source, self._name = source, source.name

    @cached_property
    def _stem(self) -> str:
        function, *options = self._source
        parts = [repr(options), *_compiler_sources(), *_ingredients(function, set())]
        return f"{self._name}-{checksum(' '.join(parts).encode())}"

    def exist(self) -> bool:
        """For any target, since only Numba knows which this is."""
        for folder in folders():
            with suppress(OSError):
                names = [each for each in os.listdir(folder) if each.startswith(f"{self._name}-")]
                if names and any(each.startswith(self._stem) for each in names):
                    return True
        return False

    def read(self, target: str) -> bytes | None:
        for folder in folders():
            with suppress(OSError):
                data = (folder / f"{self._stem}-{target}").read_bytes()
                if data[:8] == checksum(data[8:]).encode():
                    return data[8:]
        return None

    def write(self, target: str, data: bytes) -> None:
        """Into the first folder that takes it, replacing the kernel's files of other stamps."""
        for folder in folders():
            draft = folder / f".{os.urandom(8).hex()}.part"
            try:
                folder.mkdir(parents=True, exist_ok=True)
                draft.write_bytes(checksum(data).encode() + data)
                draft.replace(folder / f"{self._stem}-{target}")
            except OSError:
                with suppress(OSError):
                    draft.unlink()
                continue
            for file in folder.glob(f"{self._name}-*"):
                if not file.name.startswith(self._stem):
                    with suppress(OSError):
                        file.unlink()
            return


def folders() -> list[Path]:
    """The one that NUMBA_CACHE_DIR names; or else beside the package, and then the user's own."""
    own = f"pgm-{sys.modules['pgm'].__version__}-{sys.implementation.cache_tag}"
    if named := os.environ.get("NUMBA_CACHE_DIR"):
        return [Path(named, own)]
    home = (
        os.environ.get("XDG_CACHE_HOME")
        or os.environ.get("LOCALAPPDATA")
        or os.path.expanduser("~/.cache")
    )
    return [
        _PACKAGE / "__pycache__" / own,
        *([Path(home, "pgm", own)] if os.path.isabs(home) else []),
    ]


def can_be_written() -> bool:
    for folder in folders():
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            if os.access(folder, os.W_OK):
                return True
    return False


def checksum(data: bytes) -> str:
    return f"{zlib.crc32(data):08x}"


@cache
def _compiler_sources() -> list[str]:
    loaders: list[Any] = [getattr(find_spec(name), "loader", None) for name in _COMPILER]
    return [loader.get_source(name) or "" for loader, name in zip(loaders, _COMPILER, strict=True)]


def _ingredients(called: Any, seen: set[Any]) -> Iterator[str]:
    """The code and constants of a function and of all that it calls, as this process holds them."""
    seen.add(called)
    function, *options = HELPERS.get(called) or [called]
    yield function.__module__  # which Numba imports when it loads a kernel
    yield repr(function.__defaults__) + (repr(options) if len(seen) > 1 else "")
    for code in _with_inner(function.__code__):
        constants = [
            each
            for each in code.co_consts
            if not isinstance(each, CodeType) and each != function.__doc__
        ]
        yield repr((code.co_code, code.co_names, constants))
        for used in map(function.__globals__.get, code.co_names):
            is_ours = isinstance(used, FunctionType) and used.__module__.startswith("pgm.")
            if is_ours or (callable(used) and used in HELPERS):
                yield from () if used in seen else _ingredients(used, seen)
            elif isinstance(used, int | float | tuple):
                yield repr(used)
            elif isinstance(used, type):
                yield repr((used, getattr(used, "_fields", ())))


def _with_inner(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_inner(constant)
