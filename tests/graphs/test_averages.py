"""Factor marginals, expectations and entropy; sets as evidence; and new numbers on one graph."""

import math
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from tests import naive
from tests.graphs.test_constraints import entropy_of
from tests.strategies import assert_logs_close, cases, grid, subsets

GARDEN = pgm.load("example:garden")


@settings(max_examples=40)
@given(case=cases(), data=st.data())
def test_averages(each_path, case, data):
    joint, engine = case.joint(), VE(case.model)
    assert engine.count_solutions(**case.evidence) == sum(map(bool, joint.weights.values()))
    if not joint.total:
        return
    for marginal, (scope, _) in zip(
        engine.factor_marginals(**case.evidence), case.tables, strict=True
    ):
        assert_logs_close(marginal.log_values, joint.log_posterior(scope))
    assert engine.entropy(**case.evidence) == approx(entropy_of(joint), abs=1e-9)
    scopes, random = (
        data.draw(st.lists(subsets(case.states, 3), max_size=4)),
        np.random.default_rng(0),
    )
    terms = [
        (each, random.normal(size=[len(case.states[name]) for name in each])) for each in scopes
    ]
    expected = sum(np.exp(joint.log_posterior(scope)) @ table.ravel() for scope, table in terms)
    assert engine.expectation(terms, **case.evidence) == approx(expected, abs=1e-9)


def test_terms_come_in_any_form():
    engine, wet = VE(GARDEN), VE(GARDEN).marginal("Lawn")["wet"]
    states = GARDEN.variables["Lawn"].states
    for terms in (
        [("Lawn", {"wet": -2, "dry": 0})],
        {"Lawn": pd.Series({"dry": 0, "wet": -2})},
        {("Rain", "Lawn"): lambda rain, lawn: -2 * (lawn == "wet")},
        [pgm.Factor(GARDEN.variables["Lawn"], [2 * (each == "dry") for each in states]), ([], -2)],
    ):
        assert engine.expectation(terms) == approx(-2 * wet)
    for terms, message in [
        ([("Lawn", [1, 2, 3])], "has the shape"),
        ([("Lawn", [1, math.nan])], "holds nan at Lawn="),
        (["Lawn"], "list of .names, table. pairs"),
    ]:
        with pytest.raises(pgm.PGMError, match=message):
            engine.expectation(terms)


def test_an_approximate_engine_has_only_the_joints_of_factors():
    chain = grid(1, 4)
    near, far = [([(0, 1), (0, 0)], [[1, -2], [3, 4]])], [([(0, 0), (0, 3)], np.eye(2))]
    for engine in (pgm.LoopyBP(chain), pgm.MiniBucket(chain)):
        assert engine.expectation(near) == approx(VE(chain).expectation(near))
        with pytest.raises(pgm.InvalidQuestion, match="no factor has all of"):
            engine.expectation(far)


def test_the_entropy_of_a_noisy_gate_leaves_its_helpers_out():
    net = pgm.DGM()
    for name in range(6):
        net.add(name, 2, [0.5, 0.5])
    net.add("Or", 2, pgm.NoisyOr(0.3, leak=0.1), parents=range(6))
    joint = VE(net).marginal(list(net.variables)).values
    assert VE(net).entropy() == approx(-(joint * np.log(joint)).sum())
    assert VE(net).count_solutions() == 128


@given(cases(), st.data())
def test_a_set_is_a_likelihood_of_zeros_and_ones(case, data):
    names = data.draw(subsets(case.states, 2))
    sets = {
        name: set(data.draw(subsets(case.states[name]))) for name in names if name not in case.given
    }
    masks = [
        ([name], {(each,): each in own for each in case.states[name]}) for name, own in sets.items()
    ]
    joint = naive.Joint(case.states, case.tables + masks, **case.evidence)
    evidence = {"given": case.given | sets, "likelihood": case.likelihood}
    assert VE(case.model).log_partition(**evidence) == approx(naive.log(joint.total))
    if joint.total:
        for name, marginal in VE(case.model).marginals(**evidence).items():
            assert_logs_close(marginal.log_values, joint.log_posterior([name]))


def test_a_set_opens_a_collider_and_blocks_no_chain():
    chain, collider = pgm.DGM(), pgm.DGM()
    chain.add("A", 2, [0.5, 0.5])
    chain.add("B", 3, [[0.6, 0.3, 0.1], [0.1, 0.3, 0.6]], parents="A")
    chain.add("C", 2, [[0.9, 0.1], [0.5, 0.5], [0.1, 0.9]], parents="B")
    collider.add("A", 2, [0.5, 0.5])
    collider.add("C", 2, [0.5, 0.5])
    collider.add("B", 3, pgm.Deterministic(lambda a, c: a + c), parents=["A", "C"])
    for net in (chain, collider):
        assert not net.separated("A", "C", given={"B": {1, 2}})
        assert VE(net).independent("A", "C", given={"B": {1, 2}}).verdict == "false"
        assert VE(net).rank_observations("A", given={"B": {1, 2}})["B"] > 0
        assert "B" in pgm.draw(net, given={"B": {1, 2}}).svg
    with pytest.raises(pgm.ImpossibleEvidence, match=r"A=1 and B in \{0\}"):
        VE(collider).marginals(given={"A": 1, "B": {0}})


def test_sets_and_counts_on_the_command_line(run):
    level = pgm.Variable("CVP", ["LOW", "NORMAL", "HIGH", "A,B"])
    pgm.save(pgm.MRF([pgm.Factor(level, [1, 2, 4, 8])]), "m.json")
    for text, total in [
        ("'CVP!=LOW'", 14),
        ("CVP=NORMAL,HIGH", 6),
        ("'CVP != low, high'", 10),
        ("CVP=A,B", 8),
        ("""'CVP="A,B",LOW'""", 9),
        ("'CVP!=LOW' --given 'CVP!=HIGH'", 10),
    ]:
        assert float(run(f"query m.json --log-partition --given {text}")) == approx(math.log(total))
    assert "no state 'MID'" in run("query m.json --given CVP=LOW,MID", 2)
    assert run("query m.json --count-solutions --given 'CVP!=LOW'") == "3\n"
    assert float(run("query m.json --entropy --given CVP=LOW")) == 0.0


def test_one_array():
    image = grid(3, 4)
    marginals = VE(image).marginals()
    assert marginals.to_array()[5] == approx(list(marginals.values())[5].values)
    mixed = pgm.MRF(
        [pgm.Factor(pgm.Variable("A", 1), [1]), pgm.Factor(pgm.Variable("B", 2), [1, 3])]
    )
    assert VE(mixed).marginals().to_array().tolist() == [[1, 0], [0.25, 0.75]]


def test_tables_are_replaced_and_plans_kept():
    edges, model = [[0, 1], [1, 2], [2, 0]], pgm.MRF()
    model.add_factors(edges, np.ones((2, 2)))
    engine, tables = VE(model), np.random.default_rng(0).random((3, 2, 2))
    plan = engine.plan()._plan

    def check():
        twins = [
            (e, dict(zip(product([0, 1], repeat=2), t.flat, strict=True)))
            for e, t in zip(edges, tables, strict=True)
        ]
        joint = naive.Joint(dict.fromkeys(range(3), (0, 1)), twins)
        assert_logs_close(engine.marginals()[0].log_values, joint.log_posterior([0]))
        assert engine.entropy() == approx(entropy_of(joint))
        assert engine.plan()._plan is plan

    model.set_tables(edges, np.log(tables), in_logs=True)
    check()
    tables[:2] = [[1, 2], [3, 4]], [[5, 2], [0, 4]]
    model.set_table(0, tables[0])
    model.set_table(model.factors[1], tables[1])
    check()
    tables[2] = [[1, 9], [2, 1]]
    model.set_table([0, 2], tables[2].T)
    check()
    with pytest.raises(pgm.InvalidModel, match="there is none"):
        model.set_tables([[0]], [5, 1])
    with pytest.raises(pgm.InvalidModel, match="none at 3"):
        model.set_table(3, tables[0])
    check()


def test_a_new_zero_is_not_missed_by_a_kept_plan():
    a, b = pgm.Variable("A", 2), pgm.Variable("B", 2)
    model = pgm.MRF([pgm.Factor(a, [1, 3]), pgm.Factor(b, [1, 1])])
    engine = VE(model)
    assert engine.marginal("A", {"B": 0})[1] == approx(0.75)
    model.set_table(["B"], [0, 1])
    with pytest.raises(pgm.ImpossibleEvidence):
        engine.marginal("A", {"B": 0})


def test_a_plan_as_the_order():
    plan = VE(grid(12, 12)).plan()
    again = VE(grid(12, 12, seed=1), order=plan)
    assert again.plan().work <= plan.work < VE(grid(12, 12), order=plan.order).plan().work


@given(cases(), st.data())
def test_a_plan_serves_any_question(case, data):
    joint, names = case.joint(), data.draw(subsets(case.states, 3))
    engine = VE(case.model, order=VE(case.model).plan("factor_marginals"))
    assert engine.log_partition(**case.evidence) == approx(naive.log(joint.total))
    if joint.total:
        assert_logs_close(
            engine.marginal(names, **case.evidence).log_values, joint.log_posterior(names)
        )
        best = engine.argmax(names, **case.evidence)
        assert best.log_score == approx(naive.log(max(joint.over(names).values())))
        assert joint.over(names)[tuple((best.assignment | case.given)[n] for n in names)]
        for name, marginal in engine.marginals(**case.evidence).items():
            assert_logs_close(marginal.log_values, joint.log_posterior([name]))
