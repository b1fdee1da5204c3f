"""One step, in any of the three methods and any semiring:

    out[kept axes] = the semiring's sum over the dropped axes of left * right

Sums and maxima have a kernel each, so that a job compiles only what it needs. Python calls them
for a large step, and the compiled sweep calls them by their addresses.
"""

from pgm.engine.planning.methods import DIRECT, GATHERED
from pgm.engine.running.contraction.broadcast import broadcast
from pgm.engine.running.contraction.direct import direct
from pgm.engine.running.contraction.gathered import gathered
from pgm.engine.running.contraction.offsets import Contraction, Scratch
from pgm.engine.running.contraction.tiled import tiled
from pgm.engine.semirings import LOG_MAX, LOG_SUM, PLAIN_SUM
from pgm.runtime.jit import helper, kernel
from pgm.runtime.sources import call_at


@kernel(3.7, has_fixed_types=True, uncompiled=broadcast)
def contract_sum(method: int, semiring: int, step: Contraction, scratch: Scratch) -> None:
    if semiring == LOG_SUM:
        gathered(LOG_SUM, step, scratch)
    else:
        _by_method(method, PLAIN_SUM, step, scratch)


@kernel(3.7, has_fixed_types=True, uncompiled=broadcast)
def contract_maximum(method: int, semiring: int, step: Contraction, scratch: Scratch) -> None:
    _by_method(method, LOG_MAX, step, scratch)


@helper(inline=True)
def _by_method(method: int, semiring: int, step: Contraction, scratch: Scratch) -> None:
    if method == GATHERED:
        gathered(semiring, step, scratch)
    elif method == DIRECT:
        direct(semiring, step, scratch)
    else:
        tiled(semiring, step, scratch)


@helper(inline=True, uncompiled=lambda _, *arguments: broadcast(*arguments))
def contract_at(
    address: int, method: int, semiring: int, step: Contraction, scratch: Scratch
) -> None:
    call_at(address, (method, semiring, step, scratch))
