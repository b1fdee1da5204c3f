"""One step, in any of the four methods and any semiring:

    out[kept axes] = the semiring's sum over the dropped axes of left * right

Each method has a kernel for each semiring, so that a job compiles only what it needs. Python calls
them for a large step, and the compiled sweep calls them by their addresses.
"""

from collections.abc import Iterable

from pgm.engine.planning.methods import DIRECT, DOT, GATHERED, TILED, StepKind
from pgm.engine.running.contraction.broadcast import broadcast
from pgm.engine.running.contraction.direct import direct
from pgm.engine.running.contraction.dot import dot
from pgm.engine.running.contraction.gathered import gathered
from pgm.engine.running.contraction.offsets import Contraction, Scratch
from pgm.engine.running.contraction.tiled import tiled
from pgm.engine.semirings import LOG_MAX, LOG_SUM, PLAIN_SUM
from pgm.runtime.definitions import call_at
from pgm.runtime.jit import Kernel, helper
from pgm.runtime.ragged import IntRows, ints

_METHODS = {GATHERED: gathered, DIRECT: direct, TILED: tiled, DOT: dot}
_SEMIRINGS = (PLAIN_SUM, LOG_SUM, LOG_MAX)


def kernel_for(method: int, semiring: int) -> Kernel[[Contraction, Scratch], None]:
    """Sums of logs gain nothing from vectors, so they are always gathered."""
    return _METHODS[GATHERED if semiring == LOG_SUM else method][semiring]


def kernels_for_steps(kinds: Iterable[StepKind]) -> list[Kernel[..., None]]:
    """Any sum may have to run on logs."""
    needed = (
        kernel_for(method, semiring)
        for method, maximises in kinds
        for semiring in ([LOG_MAX] if maximises else [PLAIN_SUM, LOG_SUM])
    )
    return list(dict.fromkeys(needed))


def addresses() -> IntRows:
    """By method and semiring, of the kernels that are loaded."""
    return ints([[kernel_for(method, each).address for each in _SEMIRINGS] for method in _METHODS])


def _in_numpy(_: IntRows, method: int, semiring: int, step: Contraction, scratch: Scratch) -> None:
    if method == DOT and semiring != LOG_SUM:
        dot[semiring].uncompiled(step, scratch)
    else:
        broadcast(method, semiring, step, scratch)


@helper(inline=True, uncompiled=_in_numpy)
def contract(at: IntRows, method: int, semiring: int, step: Contraction, scratch: Scratch) -> None:
    call_at(at[method, semiring], (step, scratch))
