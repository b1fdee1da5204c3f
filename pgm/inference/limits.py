"""Limits on memory and work, checked before anything is allocated."""

import re
from numbers import Real
from typing import NamedTuple, TypeAlias

from pgm.engine.machine import memory_bytes
from pgm.engine.plan import Plan
from pgm.engine.search import WAYS_OUT, Budget
from pgm.errors import InvalidQuestion, TooLarge

USUAL_MEMORY = min(4e9, memory_bytes() / 2)  # bytes
MAX_WORK = 1e12

Memory: TypeAlias = float | str | None

_UNITS = {"": 1, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "ki": 2**10, "mi": 2**20, "gi": 2**30, "ti": 2**40}


class Limits(NamedTuple):
    memory: float  # bytes
    work: float  # multiply-adds
    ways_out: str = WAYS_OUT  # what else the caller can do about a plan that is past them

    def budget(self, effort: float, n_jobs: int | None) -> Budget:
        return Budget(self.memory, self.work, effort, n_jobs, self.ways_out)

    def allow(self, plan: Plan) -> bool:
        return plan.work <= self.work and plan.peak_bytes <= self.memory

    def check(self, plan: Plan) -> None:
        if self.allow(plan):
            return
        if plan.work > self.work:
            fitted = (
                f" once sliced to fit max_memory, {bytes_text(self.memory)}"
                if plan.n_slices > 1
                else f" and {bytes_text(plan.peak_bytes)}"
            )
            raise TooLarge(
                f"this elimination needs {plan.work:.3g} multiply-adds{fitted}, "
                f"but max_work is {self.work:.3g}; raise that limit, {self.ways_out}"
            )
        self.check_bytes(plan.peak_bytes, "this elimination", self.ways_out)

    def check_bytes(self, need: float, what: str, advice: str) -> None:
        if need > self.memory:
            raise TooLarge(
                f"{what} needs {bytes_text(need)}, but max_memory is {bytes_text(self.memory)}; "
                f"raise that limit, {advice}"
            )


def read_limits(max_memory: Memory = None, max_work: float = MAX_WORK, ways_out: str = WAYS_OUT) -> Limits:
    if max_memory is None:
        max_memory = USUAL_MEMORY
        if max_work is MAX_WORK:
            return Limits(max_memory, max_work, ways_out)
    memory = _bytes_in(max_memory) if isinstance(max_memory, str) else max_memory
    if not isinstance(memory, Real) or not memory > 0:
        raise InvalidQuestion(
            f'max_memory must be a positive number of bytes or a size like "512MB", not {max_memory!r}'
        )
    if not isinstance(max_work, Real) or not max_work > 0:
        raise InvalidQuestion(f"max_work must be a positive number of multiply-adds, not {max_work!r}")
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
