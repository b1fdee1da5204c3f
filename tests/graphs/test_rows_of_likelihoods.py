"""Batches with soft evidence for each row, on every engine, and belief propagation in lanes."""

import math

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.tuning import tuned
from tests import naive
from tests.benchmarks.constraints import checks_of
from tests.strategies import POOLS, cases, grid, subsets

GARDEN = pgm.load("example:garden")


@pytest.mark.filterwarnings("ignore:these rows are impossible|every row shows")
@given(cases(), st.sampled_from([VE, pgm.MiniBucket, pgm.LoopyBP]), st.data())
def test_each_row_has_its_own_likelihoods(case, kind, data):
    random, pool = (
        np.random.default_rng(data.draw(st.integers(0, 99))),
        data.draw(st.sampled_from(POOLS)),
    )
    n_rows = data.draw(st.sampled_from([1, 3, 11]))
    names = data.draw(subsets(case.states)) or list(case.states)
    by_row = {name: random.choice(pool, (n_rows, len(case.states[name]))) for name in names}
    columns = [name for name in data.draw(subsets(case.states, 1)) if name not in case.given]
    rows = [{name: case.states[name][0] for name in columns if row % 2} for row in range(n_rows)]
    evidence = {"given": case.given, "likelihood": case.likelihood | by_row}
    if kind is pgm.LoopyBP and not nx.is_forest(case.model.to_factor_graph().graph):
        return
    engine = kind(case.model)
    found = engine.marginals_batch(rows if columns else None, **evidence)
    scores = engine.log_partition_batch(rows if columns else None, **evidence)
    best = engine.argmax_batch(rows if columns else None, **evidence)
    for row in range(n_rows):
        own = case.likelihood | {name: table[row] for name, table in by_row.items()}
        joint = naive.Joint(case.states, case.tables, case.given | rows[row], own)
        assert scores[row] == approx(naive.log(joint.total), abs=1e-9)
        assert best.log_score[row] == approx(naive.log(max(joint.weights.values())))
        assert (row in found.impossible) == (not joint.total)
        for name in case.states if joint.total else ():
            expected = np.exp(joint.log_posterior([name]))
            assert found[name][row] == approx(expected, rel=1e-8, abs=1e-290)


def test_likelihoods_in_any_form():
    image, weights = grid(3, 3), np.random.default_rng(0).random((5, 9, 2))
    engine, names = VE(image), list(image.variables)
    expected = engine.marginals_batch(None, likelihood=weights).to_array()
    assert expected[2] == approx(engine.marginals(likelihood=weights[2]).to_array())
    for form in (
        np.asarray,
        np.ndarray.tolist,
        lambda each: pd.DataFrame({1: each[:, 1], 0: each[:, 0]}),
    ):
        by_name = {name: form(weights[:, names.index(name)]) for name in reversed(names)}
        assert engine.marginals_batch(None, likelihood=by_name).to_array() == approx(expected)
    labelled = {
        name: [{1: b, 0: a} for a, b in weights[:, place]] for place, name in enumerate(names)
    }
    assert engine.marginals_batch(None, likelihood=labelled).to_array() == approx(expected)


@pytest.mark.parametrize(
    ("rows", "likelihood", "message"),
    [
        (None, {"Rain": [1, 2]}, "needs a likelihood of rows x states"),
        (None, {"Rain": np.ones((2, 2)), "Lawn": np.ones((3, 2))}, "has 2 rows, but that of"),
        ([{}], {"Rain": np.ones((2, 2))}, "1 rows, but the likelihoods have 2"),
        (None, {"Rain": [[1, 1], [1, -1]]}, "holds -1.0 at row=1"),
        (None, {"Rain": pd.DataFrame({"yes": [1, 2], "no": [1, 1]}, [1, 0])}, "labelled rows"),
        (None, np.ones((2, 3, 7)), "variables x states"),
    ],
)
def test_mistakes_are_named(rows, likelihood, message):
    with pytest.raises(pgm.PGMError, match=message):
        VE(GARDEN).marginals_batch(rows, likelihood=likelihood)


def noisy_words(n, n_words, noise):
    random, bits = np.random.default_rng(0), [pgm.Variable(name, 2) for name in range(n)]
    checks, code = checks_of(n, 6, random), pgm.FactorGraph()
    for bit in bits:
        code.add_variable(bit)
    for row in checks:
        code.add(pgm.Parity([bits[each] for each in row]))
    ones = 1 / (1 + np.exp(2 * (1 + noise * random.normal(size=(n_words, n))) / noise**2))
    return code, checks, np.stack([1 - ones, ones], axis=-1)


@pytest.mark.parametrize("damping", [None, 0.4])
def test_lanes_reach_the_fixed_point_that_logs_do(damping):
    model, weights = grid(5, 5, size=3, strength=0.6), np.random.default_rng(0).random((19, 25, 3))
    model.add(pgm.Count(list(model.variables.values())[::3], 2, 5, state=1))
    found = pgm.LoopyBP(model, damping=damping).marginals_batch(None, likelihood=weights)
    with tuned(propagates_in_lanes=False):
        expected = pgm.LoopyBP(model.to_mrf()).marginals_batch(None, likelihood=weights)
    assert found.to_array() == approx(expected.to_array(), abs=1e-6)


@pytest.mark.parametrize("in_lanes", [True, False])
def test_a_decoder_stops_at_a_codeword(in_lanes, tune):
    tune(propagates_in_lanes=in_lanes)
    code, checks, weights = noisy_words(120, 30, 0.85)
    engine = pgm.LoopyBP(code, until_satisfied=True, max_iterations=30)
    with pytest.warns(UserWarning, match="did not converge in the rows"):
        found = engine.marginals_batch(None, likelihood=weights)
    is_codeword = ~(found.to_array().argmax(axis=2)[:, checks].sum(axis=2) % 2).any(axis=1)
    satisfied = np.array([each.satisfied for each in found.reports])
    assert is_codeword[satisfied].all()
    assert 15 < satisfied.sum() < 30
    assert min(each.iterations for each in found.reports) < 4


@pytest.mark.filterwarnings("ignore:loopy belief")
def test_a_row_is_the_same_alone_in_any_lane_and_uncompiled():
    code, _, weights = noisy_words(24, 11, 0.9)
    code.add(pgm.Factor([code.variables[0], code.variables[5]], [[2, 1], [1, 3]]))
    options = {"until_satisfied": True, "max_iterations": 6}
    expected = [
        pgm.LoopyBP(code, **options).marginals(likelihood=each).to_array() for each in weights
    ]
    batches = []
    for n_jobs, compiles in [(1, True), (2, True), (1, False)]:
        with tuned(compiles=compiles):
            engine = pgm.LoopyBP(code, n_jobs=n_jobs, **options)
            batches.append(engine.marginals_batch(None, likelihood=weights).to_array())
            assert (
                engine.marginals(likelihood=weights[0]).to_array().tolist() == expected[0].tolist()
            )
    assert batches[0].tolist() == batches[1].tolist() == batches[2].tolist()
    assert batches[0] == approx(np.array(expected), rel=1e-14)


def test_evidence_that_piles_up_and_then_turns():
    """No single table is extreme, but their product is past any float."""
    hub, model = pgm.Variable("hub", 2), pgm.MRF()
    for name in range(121):
        model.add(pgm.Factor([hub, pgm.Variable(name, 2)], [[1, 1e-9], [1e-9, 1]]))
    model.add(pgm.Factor([model.variables[0], model.variables[1]], np.ones((2, 2))))  # a loop
    rows = [
        {name: int(name < 61) for name in range(121)},
        {name: int(name > 59) for name in range(121)},
    ]
    found = pgm.LoopyBP(model).marginals_batch(rows, ["hub"])
    assert found["hub"][:, 0] == approx([1e-9, 1e-9], rel=1e-6)
    assert math.isclose(found["hub"].sum(), 2.0)
