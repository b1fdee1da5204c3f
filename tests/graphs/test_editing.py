"""Editing a DGM, fitting with what is known already, and frames."""

import copy
import math
from collections import Counter
from itertools import product

import numpy as np
import pytest

import pgm
from tests.graphs.test_learning import drawn, random_net


def joint(net, names):
    totals = Counter()
    for states in product(*(each.states for each in net.variables.values())):
        row = dict(zip(net.variables, states, strict=True))
        totals[tuple(map(row.get, names))] += math.prod(each[row] for each in net.factors)
    return dict(totals)


@pytest.mark.parametrize("seed", range(8))
def test_reversing_adding_and_removing_keep_the_distribution(seed):
    net = random_net(seed, 5)
    net.set_table("v0", np.eye(net.variables["v0"].size)[0])
    names = list(net.variables)
    for method, pair in product(["reverse_arc", "add_arc"], product(names, names)):
        edited = copy.copy(net)
        try:
            getattr(edited, method)(*pair)
        except pgm.InvalidModel:
            assert edited.factors == net.factors
        else:
            assert edited.graph.has_edge(*pair[:: 1 if method == "add_arc" else -1])
            assert joint(edited, names) == pytest.approx(joint(net, names))
    for name in names:
        (edited := copy.copy(net)).remove_variable(name)
        rest = list(edited.variables)
        assert name not in rest
        assert joint(edited, rest) == pytest.approx(joint(net, rest))


@pytest.fixture
def net():
    net = pgm.DGM()
    net.add("Sky", ["sun", "cloud", "rain"], [0.5, 0.3, 0.2])
    net.add("Wet", ["no", "yes"], [[1.0, 0.0], [0.8, 0.2], [0.3, 0.7]], "Sky")
    net.add("Slip", ["no", "yes"], pgm.NoisyOr(0.5, 0.1), "Wet")
    return net


def test_edits_reach_an_engine_that_exists(net):
    ve = pgm.VariableElimination(net)
    assert ve.marginal("Wet")["yes"] == pytest.approx(0.2)
    net.set_row("Wet", {"Sky": "sun"}, {"yes": 0.2, "no": 0.8})
    net.remove_state("Sky", "rain")
    net.rename_variable("Wet", "Damp")
    net.rename_state("Damp", "yes", "very")
    assert net.table("Sky").values == pytest.approx([0.625, 0.375])
    assert ve.marginal("Damp")["very"] == pytest.approx(0.2)
    assert "Slip" in net.rules
    assert ve.marginal("Slip", {"Damp": "very"})["yes"] == pytest.approx(0.55)


def test_removing_an_arc_averages(net):
    (other := copy.copy(net)).remove_arc("Sky", "Wet", net.table("Sky"))
    net.remove_arc("Sky", "Wet")
    assert (net.table("Wet")["yes"], other.table("Wet")["yes"]) == pytest.approx((0.3, 0.2))


def test_a_refused_edit_changes_nothing(net):
    before = net.factors
    for edit, message in [
        (lambda: net.remove_state("Wet", "no"), "given Sky=sun"),
        (lambda: net.add_arc("Slip", "Sky"), "cycle"),
        (lambda: net.rename_variable("Wet", "Sky"), "already"),
        (lambda: net.set_row("Wet", {}, [1, 0]), "needs a state"),
    ]:
        with pytest.raises(pgm.InvalidModel, match=message):
            edit()
    assert net.factors == before


def test_a_hidden_variable_stays_hidden(net):
    fitted = pgm.fit(net, drawn(net, 50).drop(columns="Sky"), tolerance=1e-2)
    fitted.rename_variable("Sky", "Weather")
    assert fitted.report.hidden == ("Weather",)


def test_frames_go_back_unchanged(net):
    for each in random_net(3, 6).factors + net.factors:
        assert pgm.Factor(each.variables, each.to_frame()) == each
        assert pgm.Factor(each.variables, each.to_frame()[::-1]) == each
    net.set_table("Sky", net.table("Sky").to_frame())
    ve, rows = pgm.VariableElimination(net), {"Slip": ["yes", "no"]}
    assert list(ve.marginals().to_frame().loc["Sky"].index) == ["sun", "cloud", "rain"]
    batch = ve.marginals_batch(rows)
    assert (batch.to_frame()["Sky"].to_numpy() == batch["Sky"]).all()
    assert ve.argmax_batch(rows).to_frame()["Sky"].tolist() == ["rain", "sun"]
    assert ve.argmax().to_frame()["Sky"].tolist() == ["sun"]


@pytest.mark.parametrize("gap", [[], [None]])
def test_fixed_tied_and_prior_tables_of_a_dgm(gap):
    net = pgm.DGM()
    net.add("A", 2, [0.5, 0.5])
    for name in "BC":
        net.add(name, 2, [[0.9, 0.1], [0.2, 0.8]], "A")
    rows = {"A": [0, 0, 0] + [0] * len(gap), "B": [0, 1, 1, *gap], "C": [1, 1, 1, *gap]}
    fitted = pgm.fit(net, rows, fixed="A", tied=[["B", "C"]], prior_weight=4, tolerance=1e-14)
    assert fitted.table("A") == net.table("A")
    for name in "BC":
        assert fitted.table(name).values == pytest.approx(np.array([[0.46, 0.54], [0.2, 0.8]]))
    with pytest.raises(pgm.InvalidModel, match="cannot be tied"):
        pgm.fit(net, rows, tied=[["A", "B"]])
    with pytest.raises(pgm.InvalidQuestion, match="more than once"):
        pgm.fit(net, rows, fixed=["B"], tied=[["B", "C"]])


def test_a_gate_can_be_fixed_or_a_prior(net):
    rows = drawn(net, 30)
    assert pgm.fit(net, rows, fixed=["Slip"]).table("Slip") == net.table("Slip")
    sure = pgm.fit(net, rows, prior_weight=1e6).table("Slip")
    assert sure.values == pytest.approx(net.table("Slip").values, abs=1e-3)


def test_fixed_tied_and_prior_tables_of_an_mrf():
    a, b, c = (pgm.Variable(name, 2) for name in "ABC")
    table = [[4.0, 1.0], [2.0, 3.0]]
    true = pgm.MRF([pgm.Factor([a, b], table), pgm.Factor([c, b], table)])
    weights = joint(true, "ABC")
    rows = dict(zip("ABC", map(list, zip(*weights, strict=True)), strict=True))
    exact = {"weights": list(weights.values())}
    bare = pgm.MRF.from_graph([("A", "B"), ("B", "C")])
    one, other = pgm.fit(bare, rows, tied=[[["A", "B"], ["C", "B"]]], **exact).factors
    assert (one.values == other.values.T).all()
    assert one.values / one.values[0, 0] == pytest.approx(np.divide(table, 4), rel=1e-4)
    few = {"A": [0, 1], "B": [1, 1], "C": [0, 1]}
    assert pgm.fit(true, few, fixed=[["A", "B"]], pseudocount=1).factors[0] == true.factors[0]
    updated = pgm.fit(true, few, prior_weight=6)
    expected = (6 * 16 / 52 + 2) / 8
    assert pgm.VariableElimination(updated).marginal("B")[1] == pytest.approx(expected, abs=1e-5)
