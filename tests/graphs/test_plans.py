import tracemalloc
from itertools import combinations

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from tests import naive
from tests.strategies import cases, grid, orders


@given(cases(), st.data())
def test_a_plan_reports_its_order_and_that_orders_width(case, data):
    order = data.draw(orders(case.states))
    plan = VE(case.model, order).plan(**case.evidence)
    free = [name for name in case.states if name not in case.given]
    assert sorted(plan.order, key=repr) == sorted(free, key=repr)
    if isinstance(order, list):
        assert plan.order == [name for name in order if name in free]
    scopes = [
        [name for name in scope if name in free and len(case.states[name]) > 1]
        for scope, _ in case.tables
    ]
    assert plan.width == naive.induced_width(scopes, plan.order)
    assert str(plan).count("\n") > len(plan.steps) > 0


SCORES = {
    "min_degree": lambda around, missing, size: len(around),
    "min_fill": lambda around, missing, size: len(missing),
    "weighted_min_fill": lambda around, missing, size: sum(size[a] * size[b] for a, b in missing),
}


@pytest.mark.parametrize("heuristic", SCORES)
@pytest.mark.parametrize("seed", range(4))
def test_a_heuristic_always_takes_a_cheapest_variable(heuristic, seed):
    graph = nx.gnm_random_graph(30, 70, seed=seed)
    sizes = np.random.default_rng(seed).integers(2, 6, 30)
    variables = [pgm.Variable(name, size) for name, size in enumerate(sizes)]
    graph.remove_nodes_from(list(nx.isolates(graph)))
    mrf = pgm.MRF(
        pgm.Factor([variables[a], variables[b]], np.ones((sizes[a], sizes[b])))
        for a, b in graph.edges
    )

    def score(name):
        missing = [pair for pair in combinations(graph[name], 2) if not graph.has_edge(*pair)]
        return SCORES[heuristic](graph[name], missing, sizes)

    for name in VE(mrf, heuristic).plan().order:
        assert score(name) == min(map(score, graph))
        graph.add_edges_from(list(combinations(graph[name], 2)))
        graph.remove_node(name)
    assert not graph


def test_the_steps_read_like_a_textbook(ab):
    ab.add("C", 2, np.eye(2), parents=["B"])
    ab.add("Barren", 2, np.eye(2), parents=["C"])
    plan = VE(ab, ["B", "A"]).plan("marginal", "A", given={"C": 1})
    assert plan.steps == [
        "t1(A) = sum over B of P(B | A) P(C=seen | B)   [2 entries]",
        "result(A) = P(A) t1(A)   [2 entries]",
    ]
    assert "Pruned: 1 of 4" in str(plan)


def test_a_part_that_evidence_cuts_off_is_pruned():
    row = {(i, 1): 0 for i in range(60)}
    assert len(VE(grid(60, 60)).plan("marginal", (0, 0), given=row).order) == 59


def test_a_plan_is_reused_while_only_values_change(ab):
    made = []
    ve = VE(ab, lambda graph: made.append(graph) or list(graph))
    answers = [
        ve.marginal("A", given={"B": state}, likelihood={"A": [1, 1 + state]})[0]
        for state in (0, 1)
    ]
    assert answers == approx([54 / 62, 6 / 70])
    assert len(made) == 1


def test_an_order_function_sees_the_questions_graph(ab):
    seen = []
    VE(ab, lambda graph: seen.append(graph) or list(graph)).marginal("B")
    assert list(seen[0].edges) == [("A", "B")]
    assert seen[0].nodes["B"] == {"size": 2, "kept": True, "maximised": False}


@pytest.mark.parametrize("question", ["marginals", "argmax", "log_partition"])
def test_peak_bytes_is_what_a_run_takes(question, tune):
    ve = VE(grid(17, 20))
    getattr(VE(grid(6, 6)), question)()
    plan = ve.plan(question)
    tune(spare_workspaces=0, narrowness=1e6)
    tracemalloc.start()
    getattr(ve, question)()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert plan.peak_bytes <= peak <= plan.peak_bytes + 3e6


def test_samples_of_a_wide_dgm_need_no_wide_table():
    net = pgm.DGM()
    for root in range(50):
        net.add(root, 2, [0.5, 0.5])
    for pair in combinations(range(50), 2):
        net.add(pair, 2, [[[1, 0], [0, 1]], [[0, 1], [1, 0]]], parents=list(pair))
    drawn = VE(net).sample(50, given={(0, 1): 1}, seed=0)
    assert all((drawn[a] ^ drawn[b] == drawn[a, b]).all() for a, b in combinations(range(50), 2))
    assert drawn[0, 1].all()


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda net: VE(net, "minfill"), "'min_fill'"),
        (lambda net: VE(net, ["A", "b"]), "did you mean 'B'"),
        (lambda net: VE(net, ["A", "A"]), "'A' is listed more than once"),
        (lambda net: VE(net, ["B"]).marginals(), "leaves out 'A'"),
        (lambda net: VE(net, lambda graph: None).marginals(), "list of names"),
        (lambda net: VE(net, ["B", "A"]).argmax(["B"]), "maximises 'B' before it sums out 'A'"),
        (lambda net: VE(net, max_memory="lots"), "512MB"),
        (lambda net: VE(net, max_work=3).marginals(), "max_work is 3"),
        (
            lambda net: VE(grid(5, 8), max_memory="1MB").marginal(
                [(i, j) for i in range(5) for j in range(4)]
            ),
            "1 MB",
        ),
        (lambda net: VE(grid(130, 130)).marginals(), "past any limit"),
        (lambda net: VE(net).sample(10**12), "samples needs"),
        (lambda net: VE(net).sample(5, seed="x"), "seed"),
        (lambda net: VE(net).top_k(-1), "whole number"),
        (lambda net: VE(net).plan("map"), "'argmax'"),
        (lambda net: VE(net).marginals({"B": 1}), "given="),
        (lambda net: VE(net).marginals(given=["B"]), "must be a dict"),
        (lambda net: VE(net).marginals(likelihood={"B": [1, 2, 3]}), "likelihood of 'B'"),
        (lambda net: VE(net.factors), "expected a DGM"),
    ],
)
def test_mistakes_are_explained(ab, mistake, message):
    with pytest.raises(pgm.PGMError, match=message):
        mistake(ab)
