"""Large steps, tight memory, long runs."""

import _thread
import io
import math
import os
import signal
import threading
import time
import tracemalloc

import numpy as np
import pytest
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.engine.planning.methods import DIRECT, GATHERED, TILED
from pgm.tuning import tuned
from tests.strategies import assert_logs_close, grid


@pytest.mark.parametrize("method", [GATHERED, DIRECT, TILED])
@pytest.mark.parametrize("seed", range(40))
def test_each_kernel_on_awkward_shapes(method, seed, tune):
    tune(contraction_method=method, cycles_worth_threads=0, cycles_per_call=40)
    random, sizes = np.random.default_rng(seed), []
    while math.prod(sizes) < 4000:
        sizes.append(
            random.choice(
                [2, 2, 2, 3, 4, 5, 8, 9, 21, 131, 600][: 11 if math.prod(sizes) < 700 else 9]
            )
        )
    variables = [pgm.Variable(name, size) for name, size in enumerate(random.permutation(sizes))]
    sides = random.integers(3, size=len(sizes))
    scopes = [
        [each for each, side in zip(variables, sides, strict=True) if side != absent]
        for absent in (0, 1)
    ]
    f, g = (pgm.Factor(scope, random.random([each.size for each in scope])) for scope in scopes)
    dropped = [
        name for name, side in enumerate(sides) if random.random() < (0.7 if side == 2 else 0.1)
    ]
    for semiring, expected in [
        (pgm.SUM_PRODUCT, (f * g).sum_out(dropped)),
        (pgm.MAX_PRODUCT, (f * g).max_out(dropped)),
    ]:
        found = pgm.eliminate([f, g], expected.names, semiring=semiring)
        assert_logs_close(found.log_values, expected.log_values)
        with tuned(compiles=False, cycles_per_call=3000):
            assert pgm.eliminate([f, g], expected.names, semiring=semiring) == found


def test_the_number_of_threads_changes_no_bit():
    mrf = grid(16, 16)
    answers = [
        (ve.plan().order, ve.marginals(), ve.argmax())
        for ve in (VE(mrf, n_jobs=n) for n in (1, 2, 5))
    ]
    assert answers[0] == answers[1] == answers[2]


def test_the_search_beats_the_heuristics():
    mrf = grid(18, 18)
    assert 3 * VE(mrf).plan().work < VE(mrf, "min_fill").plan().work


@pytest.mark.parametrize("question", ["marginals", "max_marginals", "argmax", "log_partition"])
@pytest.mark.parametrize("limit", [5e5, 3e6])
def test_a_plan_is_made_to_fit_its_memory(question, limit, tune):
    mrf = grid(17, 17)
    free, tight = VE(mrf), VE(mrf, max_memory=limit)
    assert tight.plan(question).peak_bytes <= limit
    expected = getattr(free, question)()
    tune(spare_workspaces=0)
    tracemalloc.start()
    found = getattr(tight, question)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < limit + 2e6
    if question == "argmax":
        assert found.assignment == expected.assignment
    else:
        found, expected = (
            [x.log_values for x in each.values()] if "marg" in question else each
            for each in (found, expected)
        )
        assert_logs_close(found, expected)


def test_the_plan_says_how_it_fits():
    mrf = grid(14, 30)
    order = sorted(mrf.variables, key=lambda name: name[::-1])
    recomputed = VE(mrf, order, max_memory="25MB").plan()
    assert ("Recomputed" in str(recomputed), recomputed.sliced) == (True, [])
    assert recomputed.peak_bytes < 25e6 < VE(mrf, order).plan().peak_bytes
    assert recomputed.work < 1.4 * VE(mrf, order).plan().work
    sliced = VE(grid(14, 14), max_memory="100kB").plan("argmax")
    assert f"with {sliced.sliced[0]}" in str(sliced)
    with pytest.raises(pgm.TooLarge, match="once sliced to fit max_memory"):
        VE(mrf, order, max_memory="1MB", max_work=2 * recomputed.work).marginals()


def test_zeros_can_make_a_hopeless_model_easy():
    """The switch ties every pair of 120 variables together, unless it is off."""
    x, switch = [pgm.Variable(name, 2) for name in range(120)], pgm.Variable("switch", 2)
    mrf = pgm.MRF(
        pgm.Factor([switch, a, b], [np.ones((2, 2)), np.eye(2)]) for a in x for b in x[: a.name]
    )
    mrf.add(pgm.Factor([switch, x[0]], [[1, 3], [1, 0]]))
    ve = VE(mrf)
    assert [ve.marginals(given={"switch": state})[5][0] for state in (0, 1, 0)] == approx(
        [0.5, 1, 0.5]
    )
    assert ve.log_partition(given={"switch": 0}) == approx(121 * math.log(2))


def test_a_simplified_plan_is_not_reused_for_other_states(tune):
    tune(work_worth_simplifying=0)
    a, b, c = (pgm.Variable(name, 3) for name in "abc")
    ve = VE(
        pgm.MRF(
            [pgm.Factor([a, b], [[1, 0, 0], [0, 0, 1], [0, 1, 1]]), pgm.Factor([b, c], np.eye(3))]
        )
    )
    assert [ve.marginal("c", {"a": state}).values.tolist() for state in range(3)] == [
        [1, 0, 0],
        [0, 0, 1],
        [0, 0.5, 0.5],
    ]


class Terminal(io.StringIO):
    def isatty(self):
        return True


def test_a_long_run_shows_progress_and_stops_on_ctrl_c(monkeypatch):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background ignores it
    mrf = grid(24, 200)
    ve = VE(mrf, sorted(mrf.variables, key=lambda name: name[::-1]))
    monkeypatch.setattr("sys.stderr", terminal := Terminal())

    def interrupt_once_shown():
        deadline = time.monotonic() + 120
        while "%" not in terminal.getvalue() and time.monotonic() < deadline:
            time.sleep(0.05)
        _thread.interrupt_main()

    threading.Thread(target=interrupt_once_shown, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        ve.log_partition()
    assert "%" in terminal.getvalue()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this system does not fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_gets_threads_of_its_own():
    ve = VE(grid(16, 16), n_jobs=2)
    expected = ve.marginals()
    if (child := os.fork()) == 0:
        os._exit(ve.marginals() != expected)
    assert os.waitpid(child, 0)[1] == 0
