"""Loopy BP is exact on trees, and mini-bucket bounds always hold."""

import math
import warnings

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from tests import naive, strategies
from tests.data import DATA, needs_data
from tests.strategies import cases, grid

each_method = pytest.mark.parametrize("method", [pgm.LoopyBP, pgm.MiniBucket])


@st.composite
def forests(draw, states, pool):
    """A factor joins variables of different trees."""
    model = pgm.FactorGraph()
    tables = []
    tree_of = {name: number for number, name in enumerate(states)}
    for name, labels in states.items():
        model.add_variable(pgm.Variable(name, labels))
    for _ in range(draw(st.integers(0, 8))):
        chosen = {tree_of[name]: name for name in draw(strategies.subsets(states, 4))}
        tree_of = {name: min(chosen) if tree in chosen else tree for name, tree in tree_of.items()}
        factor, twin = draw(strategies.factors(states, list(chosen.values()), pool))
        model.add(factor)
        tables.append(twin)
    return model, tables


def check_exact(engine, case):
    joint = case.joint()
    assert engine.log_partition(**case.evidence) == approx(naive.log(joint.total), abs=1e-8)
    if not joint.total:
        for question in (engine.marginals, engine.argmax):
            with pytest.raises(pgm.ImpossibleEvidence):
                question(**case.evidence)
        return
    for name, marginal in engine.marginals(**case.evidence).items():
        expected = joint.log_posterior([name])
        assert marginal.values == approx(np.exp(expected), abs=1e-9)
        assert not marginal.values[np.isneginf(expected)].any()
    best = engine.argmax(**case.evidence)
    assert best.log_score == approx(naive.log(max(joint.weights.values())), abs=1e-8)
    assert best.log_score == approx(score_of(best, case, joint), abs=1e-8)


def score_of(best, case, joint):
    return naive.log(
        joint.weights.get(tuple({**case.given, **best.assignment}[name] for name in joint.names), 0)
    )


@settings(max_examples=200)
@given(cases(kinds=[forests]), st.sampled_from([None, 0.5]))
def test_loopy_bp_is_exact_on_trees(case, damping):
    engine = pgm.LoopyBP(case.model, damping=damping)
    check_exact(engine, case)
    assert engine.report.iterations == 1


@settings(max_examples=200)
@given(cases(), st.sampled_from(["auto", "min_degree", "listed"]))
def test_mini_buckets_are_exact_with_enough_room(case, order):
    engine = pgm.MiniBucket(case.model, list(case.states) if order == "listed" else order)
    check_exact(engine, case)
    assert engine.report.exact


@pytest.mark.filterwarnings("ignore:no assignment")
@settings(max_examples=400)
@given(cases(), st.sampled_from([1, 4, 9]))
def test_every_bound_holds(case, max_entries):
    engine, joint = pgm.MiniBucket(case.model, max_entries=max_entries), case.joint()
    log_z, bound = naive.log(joint.total), engine.log_partition(**case.evidence)
    assert min(bound, *engine.report.bounds) >= log_z - 1e-9
    if engine.report.exact:
        assert bound == approx(log_z, abs=1e-8)
    if joint.total:
        best = engine.argmax(**case.evidence)
        assert (
            min(best.upper_bound, *engine.report.bounds)
            >= naive.log(max(joint.weights.values())) - 1e-9
        )
        assert best.log_score == approx(score_of(best, case, joint), abs=1e-8)
        assert best.gap == approx(best.upper_bound - best.log_score)
        assert all(
            each.values.sum() == approx(1.0) for each in engine.marginals(**case.evidence).values()
        )


@pytest.mark.filterwarnings("ignore:no assignment", "ignore:loopy")
@given(cases())
def test_on_loops_zeros_are_never_false(case):
    engine, joint = pgm.LoopyBP(case.model), case.joint()
    if joint.total:
        assert math.isfinite(engine.log_partition(**case.evidence))
        assert all(
            each.values.sum() == approx(1.0) for each in engine.marginals(**case.evidence).values()
        )
        best = engine.argmax(**case.evidence)
        assert best.log_score == approx(score_of(best, case, joint), abs=1e-8)


@pytest.mark.parametrize("seed", range(6))
def test_bounds_on_dense_models_hold_and_tighten(seed):
    random = np.random.default_rng(seed)
    variables = [pgm.Variable(name, 2 + name % 2) for name in range(12)]
    pairs = [
        (a, b) for a in variables for b in variables if a.name < b.name and random.random() < 0.6
    ]
    values = [
        random.lognormal(size=(a.size, b.size))
        * (random.random((a.size, b.size)) > 0.03 * (seed % 2))
        for a, b in pairs
    ]
    mrf = pgm.MRF(map(pgm.Factor, pairs, values))
    exact, engine = pgm.VariableElimination(mrf), pgm.MiniBucket(mrf, max_entries=40)
    assert exact.log_partition() < engine.log_partition() < engine.report.bounds[0] - 0.05
    assert exact.argmax().log_score - 1e-9 <= engine.argmax().upper_bound < engine.report.bounds[0]


@each_method
def test_a_weakly_coupled_grid_is_close(method):
    mrf = pgm.MRF(pgm.Factor(each.variables, each.values**0.2) for each in grid(8, 8).factors)
    exact = pgm.VariableElimination(mrf)
    engine = method(mrf, **({"max_entries": 16} if method is pgm.MiniBucket else {}))
    assert engine.log_partition() == approx(exact.log_partition(), abs=0.5)
    expected = exact.marginals()
    assert all(
        each.values == approx(expected[name].values, abs=0.03)
        for name, each in engine.marginals().items()
    )


def test_not_converging_is_never_silent():
    engine = pgm.LoopyBP(grid(6, 6), max_iterations=2)
    for question in (engine.marginals, engine.log_partition, engine.argmax):
        with pytest.warns(UserWarning, match="did not converge in 2 iterations"):
            question()
        assert (engine.report.converged, engine.report.residual > 1e-8) == (False, True)


@each_method
def test_many_children_do_not_underflow(method):
    net = pgm.DGM()
    net.add("H", 2, [0.5, 0.5])
    for child in range(2000):
        net.add(child, 2, [[0.6, 0.4], [0.4, 0.6]], parents=["H"])
    assert method(net).marginal(
        "H", {child: int(child <= 1000) for child in range(2000)}
    ).values == approx([4 / 13, 9 / 13])


@each_method
def test_a_wide_gate(method):
    net = pgm.DGM()
    for cause in range(40):
        net.add(cause, 2, [0.9, 0.1])
    net.add("E", 2, pgm.NoisyOr([0.5] * 40, leak=0.01), parents=list(range(40)))
    engine, exact = method(net), pgm.VariableElimination(net)
    assert engine.marginal(0, {"E": 1})[1] == approx(0.106905053)
    best = engine.argmax(given={"E": 1})
    assert best.log_score == approx(exact.log_partition({"E": 1, **best.assignment}))
    assert best.upper_bound >= math.log(0.1 * 0.9**39 * 0.505) - 1e-9


@each_method
def test_answers_follow_the_model(method, ab):
    engine = method(ab)
    assert engine.marginal("B")[0] == approx(0.62)
    ab.set_table("A", [1, 0])
    with pytest.raises(pgm.ImpossibleEvidence, match="A"):
        engine.marginal("B", {"A": 1})
    for question in (lambda: engine.marginal(["A", "B"]), lambda: engine.argmax(["A"])):
        with pytest.raises(pgm.InvalidQuestion, match="approximate engine"):
            question()
    assert (method(pgm.MRF()).log_partition(), method(pgm.MRF()).marginals()) == (0.0, {})


@needs_data
@each_method
def test_a_model_too_wide_to_eliminate_gets_an_answer(method):
    with warnings.catch_warnings(action="ignore"):
        assert math.isfinite(method(pgm.load(DATA / "uai/relational_1.uai.gz")).log_partition())
