import copy
import pickle

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from tests import naive
from tests.strategies import assert_logs_close, cases, directed


@given(cases([directed]))
def test_the_mrf_of_a_dgm_has_its_moral_graph(case):
    assert nx.utils.graphs_equal(case.model.to_mrf().graph, nx.moral_graph(case.model.graph))


@given(cases([directed]))
def test_an_intervention_replaces_tables(case):
    tables = [table for table in case.tables if table[0][-1] not in case.given]
    names = list(case.states)
    found = VE(case.model.do(case.given)).marginal(names)
    assert_logs_close(
        found.log_values, naive.Joint(case.states, tables, case.given).log_posterior(names)
    )
    assert [factor.names for factor in case.model.factors] == [scope for scope, _ in case.tables]


def test_maximal_cliques():
    mrf = pgm.MRF.from_graph([("A", "B"), ("B", "C"), ("A", "C"), ("C", 4)])
    mrf.add_variable(pgm.Variable("Apart", 2))
    assert mrf.maximal_cliques() == [["A", "B", "C"], ["C", 4], ["Apart"]]


def test_a_factor_graph_has_a_node_for_each_factor():
    factor = pgm.Factor([pgm.Variable(0, 2), pgm.Variable(1, 2)], np.eye(2))
    graph = pgm.FactorGraph([factor, factor]).graph
    assert (len(graph), graph.number_of_edges(), nx.is_bipartite(graph)) == (4, 4, True)


def test_views_are_read_only(ab):
    with pytest.raises(nx.NetworkXError):
        ab.graph.add_edge("B", "A")
    with pytest.raises(TypeError):
        ab.variables["C"] = pgm.Variable("C", 2)


def test_tables_as_dicts_and_factors(ab):
    rows = {(0, 0): [1, 0], (0, 1): {"y": 0.7, "n": 0.3}, (1, 0): [0.5, 0.5], (1, 1): [0, 1]}
    ab.add("C", ["n", "y"], rows, parents=["A", "B"])
    table = ab.factors[-1]
    assert table.values.tolist() == [[[1, 0], [0.3, 0.7]], [[0.5, 0.5], [0, 1]]]
    ab.set_table("C", pgm.Factor(table.variables[::-1], table.values.T))
    assert ab.factors[-1].values.tolist() == table.values.tolist()
    ab.set_table("B", {1: [0, 1], 0: [1, 0]})
    ab.set_table("A", {1: 0.25, 0: 0.75})
    assert VE(ab).marginal("B")[1] == 0.25


def test_a_structure_takes_its_tables_later():
    net = pgm.DGM.from_graph(nx.DiGraph([("B", "C"), ("A", "C")]), states={"A": ["x", "y", "z"]})
    assert net.parents("C") == ["B", "A"]
    net.set_table("C", np.full((2, 3, 2), 0.5), states=["no", "yes"])
    for model in (net, net.to_mrf(), net.to_factor_graph()):
        with pytest.raises(pgm.InvalidModel, match="'B'"):
            VE(model).marginals()
    net.set_table("A", [0.2, 0.3, 0.5])
    net.set_table("B", [1, 0])
    assert VE(net).marginal(["C", "A"])["yes", "z"] == approx(0.25)


def test_rows_near_one_are_rescaled():
    net = pgm.DGM()
    net.add("A", 2, [0.5, 0.5005])
    with pytest.warns(UserWarning, match="'B'.* A=1 sums to 0.99") as caught:
        net.add("B", 3, [[1, 0, 0], [0.33, 0.33, 0.33]], parents=["A"])
    assert caught[0].filename == __file__
    assert VE(net.to_mrf()).log_partition() == approx(0, abs=1e-15)


def test_an_engine_follows_its_model(ab):
    ve = VE(ab)
    before = ve.argmax(given={"B": 1})
    ab.set_table("A", [0.99, 0.01])
    ab.add("C", 2, [0.1, 0.9])
    assert ve.argmax(given={"B": 1}).assignment == {"A": 0, "C": 1}
    assert np.exp(before.log_probability) == approx(16 / 19)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda thing: pickle.loads(pickle.dumps(thing))]
)
def test_copies_stand_alone(ab, duplicate):
    ve = VE(ab)
    best = ve.argmax()
    duplicate(ab).set_table("A", [0, 1])
    assert duplicate(ve).argmax() == duplicate(best) == VE(ab).argmax()
    assert duplicate(best).log_probability == best.log_probability


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net: net.add("A", 2, [0.5, 0.5]), "already"),
        (lambda net: net.add("C", 2, np.eye(2), parents=["a"]), "did you mean 'A'"),
        (lambda net: net.add("C", 2, np.eye(2), parents=["C"]), "cycle"),
        (lambda net: net.add("C", 2, np.eye(2), parents=["A", "A"]), "more than once"),
        (lambda net: net.add("C", 2, [0.5, 0.52]), "sums to 1.02"),
        (lambda net: net.add("C", 2, np.full((2, 4), 0.5), parents=["A", "B"]), "transpose"),
        (lambda net: net.add("C", 2, {0: [1, 0]}, parents=["A"]), "no row for A=1"),
        (
            lambda net: net.add("C", 2, {0: [1, 0], 1: [1]}, parents=["A"]),
            "row for A=1 has the shape",
        ),
        (lambda net: net.set_table("B", [[0, 0], [0.5, 0.5]]), "A=0 sums to 0"),
        (lambda net: net.set_table("A", [1, 0, 0], states=3), "already"),
        (lambda net: net.do({"A": 2}), "no state 2"),
        (lambda net: pgm.DGM.from_graph([("A", "B"), ("B", "C"), ("C", "A")]), "A -> B -> C -> A"),
        (lambda net: pgm.DGM.from_graph(nx.path_graph(3)), "directed"),
        (lambda net: pgm.MRF.from_graph(net.graph), "moralise"),
        (lambda net: net.to_mrf().add_variable(pgm.Variable("A", 3)), "in one place"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(ab, mistake, message):
    before = (dict(ab.variables), ab.factors, ab.topological_order())
    with pytest.raises(pgm.PGMError, match=message):
        mistake(ab)
    assert (dict(ab.variables), ab.factors, ab.topological_order()) == before


def test_factors_added_in_bulk_are_those_added_one_by_one():
    random, bulk, single = np.random.default_rng(0), pgm.MRF(), pgm.MRF()
    known, scalar = pgm.Variable("K", ["b", "a"]), pgm.Factor([], 3.0)
    pairs = np.array([[5, 1], [5, 2], [7, 1]])
    own = random.random((3, 2, 3))
    shared = [[0.0, -900.0], [-np.inf, 2.0]]
    for model in (bulk, single):
        model.add_variable(known)
        model.add(scalar)
    bulk.add_factors(pairs, own)
    bulk.add_factors([["K", 5], [(0, 1), "K"]], shared, in_logs=True)
    bulk.add_factors([], [1, 2])
    for (a, b), table in zip(pairs.tolist(), own, strict=True):
        single.add(pgm.Factor([pgm.Variable(a, 2), pgm.Variable(b, 3)], table))
    for scope in ([known, pgm.Variable(5, 2)], [pgm.Variable((0, 1), 2), known]):
        single.add(pgm.Factor.from_log(scope, shared))
    own[:] = 0.0
    assert not any(each.values.flags.writeable for each in pickle.loads(pickle.dumps(bulk)).factors)
    assert (repr(bulk), list(bulk.variables), bulk.factors) == (
        repr(single),
        list(single.variables),
        single.factors,
    )
    assert pgm.VariableElimination(bulk.to_factor_graph()).marginals(
        [1]
    ) == pgm.VariableElimination(single).marginals([1])


@pytest.mark.parametrize(
    ("scopes", "tables", "message"),
    [
        ([[0, 1], [2, 2]], np.ones((2, 2)), "lists the variable 2 more than once"),
        ([[0, 1], [1, 2]], np.ones((2, 3)), "has the shape"),
        ([[0], [1]], [[1, 1], [1, -1]], "factor 1 holds -1.0 at 1=1"),
        ([[0], [1]], np.ones((3, 2)), "or 2 such tables"),
        ([0, 1], [1, 1], "a list of one"),
        ([[0.5]], [1, 1], "a variable's name"),
    ],
)
def test_a_mistake_in_bulk_adds_nothing(scopes, tables, message):
    with pytest.raises(pgm.InvalidModel, match=message):
        (mrf := pgm.MRF()).add_factors(scopes, tables)
    assert not mrf.variables
