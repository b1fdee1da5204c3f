"""What the compiler is given: kernels, and the helpers that they call."""

from collections.abc import Callable
from typing import Any, NamedTuple


class KernelSource(NamedTuple):
    function: Callable[..., Any]
    allocates: bool
    constant: int | None = None  # its first argument, if that is built in
    unrolls: bool = True  # whether LLVM may, which doubles its time on a kernel of many loops

    @property
    def name(self) -> str:
        name = f"{self.function.__module__.removeprefix('pgm.')}.{self.function.__qualname__}"
        return name if self.constant is None else f"{name}.{self.constant}"


class Helper(NamedTuple):
    function: Callable[..., Any]
    inline: bool
    allocates: bool


HELPERS: dict[Any, Helper] = {}  # by the function that Python calls in its place


def call_at(address: int, arguments: tuple[Any, ...]) -> None:
    """In compiled code alone: call the variant of a kernel at an address. It returns nothing.

    Nothing checks that the arguments have that kernel's annotated types.
    """
    raise TypeError("only compiled code can call an address")
