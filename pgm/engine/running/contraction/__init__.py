"""One step, in any of the three methods and any semiring:

out[kept axes] = the semiring's sum over the dropped axes of left * right
"""

from pgm.engine.planning.methods import DIRECT, GATHERED
from pgm.engine.running.contraction.direct import direct
from pgm.engine.running.contraction.gathered import gathered
from pgm.engine.running.contraction.offsets import Contraction, Scratch
from pgm.engine.running.contraction.tiled import tiled
from pgm.engine.semirings import LOG_MAX, LOG_SUM, PLAIN_SUM
from pgm.runtime.jit import helper


@helper()
def contract(method: int, semiring: int, step: Contraction, scratch: Scratch) -> None:
    """Each call names its semiring as a constant, so that it is compiled for just that one."""
    if semiring == LOG_SUM:
        gathered(LOG_SUM, step, scratch)
    elif method == GATHERED:
        if semiring == PLAIN_SUM:
            gathered(PLAIN_SUM, step, scratch)
        else:
            gathered(LOG_MAX, step, scratch)
    elif method == DIRECT:
        if semiring == PLAIN_SUM:
            direct(PLAIN_SUM, step, scratch)
        else:
            direct(LOG_MAX, step, scratch)
    elif semiring == PLAIN_SUM:
        tiled(PLAIN_SUM, step, scratch)
    else:
        tiled(LOG_MAX, step, scratch)
