"""However the kernels are run, a call gives the same bits."""

from concurrent.futures import ThreadPoolExecutor

from hypothesis import given, settings

import pgm
from pgm.tuning import tuned
from tests.strategies import cases, grid


def everything(model, **evidence):
    ve = pgm.VariableElimination(model)
    if (log_z := ve.log_partition(**evidence)) == -float("inf"):
        return None
    samples = {name: column.tolist() for name, column in ve.sample(20, **evidence, seed=0).items()}
    return (
        log_z,
        ve.marginals(**evidence),
        ve.max_marginals(**evidence),
        ve.top_k(3, **evidence),
        samples,
    )


@settings(max_examples=60)
@given(cases())
def test_uncompiled_kernels_give_the_same_bits(case):
    compiled = everything(case.model, **case.evidence)
    with tuned(compiles=False):
        assert everything(case.model, **case.evidence) == compiled


def test_threads_share_an_engine():
    ve = pgm.VariableElimination(grid(10, 10))
    evidence = [{(0, column % 4): column % 2} for column in range(40)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(lambda given: ve.marginals(given=given), evidence))
    assert together == [ve.marginals(given=given) for given in evidence]
