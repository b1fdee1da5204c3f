"""Limits on memory and work, checked before anything is allocated."""

import re
from numbers import Real
from typing import NamedTuple, TypeAlias

from pgm.errors import InvalidQuestion, TooLarge
from pgm.runtime.machine import memory_bytes

USUAL_MEMORY = min(4e9, memory_bytes() / 2)  # bytes
MAX_WORK = 1e12
WAYS_OUT = (
    "observe more variables, ask about fewer, or try another order; pgm.MonteCarlo estimates "
    "marginals and log Z with their errors, pgm.LoopyBP is quicker, pgm.MiniBucket gives a bound, "
    "and argmax(time_limit=seconds) gives the best that it finds "
    "(pgm query --method monte-carlo, loopy-bp or mini-bucket; or --time-limit)"
)

Memory: TypeAlias = float | str | None

_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12}
_UNITS |= {"ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


class Limits(NamedTuple):
    memory: float  # bytes
    work: float  # multiply-adds
    ways_out: str = WAYS_OUT  # what else the caller can do about a plan that is past them

    def check_bytes(self, need: float, what: str, advice: str) -> None:
        if need > self.memory:
            raise TooLarge(
                f"{what} needs {bytes_text(need)}, but max_memory is {bytes_text(self.memory)}; "
                f"raise that limit, {advice}"
            )


def read_limits(
    max_memory: Memory = None, max_work: float = MAX_WORK, ways_out: str = WAYS_OUT
) -> Limits:
    if max_memory is None:
        max_memory = USUAL_MEMORY
        if max_work is MAX_WORK:
            return Limits(max_memory, max_work, ways_out)
    memory = _bytes_in(max_memory) if isinstance(max_memory, str) else max_memory
    if not isinstance(memory, Real) or not memory > 0:
        raise InvalidQuestion(
            'max_memory must be a positive number of bytes or a size like "512MB", '
            f"not {max_memory!r}"
        )
    if not isinstance(max_work, Real) or not max_work > 0:
        raise InvalidQuestion(
            f"max_work must be a positive number of multiply-adds, not {max_work!r}"
        )
    return Limits(float(memory), float(max_work), ways_out)


def _bytes_in(size: str) -> float:
    parts = re.fullmatch(r"\s*(\d+\.?\d*(?:e\d+)?)\s*((?:[kmgt]i?)?)b?\s*", size.lower())
    return float(parts[1]) * _UNITS[parts[2]] if parts else 0.0


def bytes_text(n_bytes: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if n_bytes < 999.5:
            return f"{n_bytes:.3g} {unit}"
        n_bytes /= 1000
    return f"{n_bytes:.3g} TB"
