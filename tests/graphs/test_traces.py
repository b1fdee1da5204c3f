"""Traces, induced graphs, junction trees, backpointers and messages."""

import json
import pickle
from functools import reduce
from itertools import combinations, product
from operator import mul

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from tests import naive
from tests.strategies import assert_logs_close, cases, grid, orders, subsets

GARDEN = pgm.load("example:garden")


def in_order(factor, names):
    return factor.log_values.transpose([factor.names.index(name) for name in names])


@given(cases(), st.data(), st.sampled_from(["marginal", "log_partition", "argmax"]))
def test_each_step_is_a_product_and_a_sum(case, data, question):
    joint, names = case.joint(), data.draw(subsets(case.states, 3))
    names = (
        [name for name in names if name not in case.given] if question != "log_partition" else []
    )
    engine = VE(case.model, data.draw(orders(case.states, names)))
    if not joint.total:
        return
    arguments = (question, None if question == "log_partition" else names)
    trace = engine.trace(*arguments, **case.evidence)
    assert sorted(map(repr, (step.variable for step in trace))) == sorted(
        map(repr, engine.plan(*arguments, **case.evidence).order)
    )
    for step in trace:
        whole = reduce(mul, step.inputs)
        expected = (whole.max_out if step.operation == "max" else whole.sum_out)([step.variable])
        assert_logs_close(in_order(step.factor, expected.names), expected.log_values)
    if question == "marginal":
        assert_logs_close(in_order(trace.result.normalize(), names), joint.log_posterior(names))
    else:
        assert_logs_close(trace.result.log_values, naive.log(max(joint.over(names).values())))
    chosen = {choice.variable: choice.state for choice in trace.choices}
    if question == "argmax":
        best = joint.over(names)[tuple(chosen[name] for name in names)]
        assert_logs_close(naive.log(best), trace.result.log_values)
    for _, state, scores in trace.choices:
        assert_logs_close(
            scores.reduce({scores.names[0]: state}).log_values, scores.log_values.max()
        )
    assert "result" in repr(trace)
    assert "<table>" in trace._repr_html_()


def test_steps_come_in_the_users_order():
    order = ["Street", "Sprinkler", "Season", "Lawn", "Rain"]
    assert [step.variable for step in VE(GARDEN, order).trace("argmax")] == order


@given(cases(), st.data())
def test_junction_trees_have_running_intersections(case, data):
    names = data.draw(subsets(case.states, 2))
    plan = VE(case.model, data.draw(orders(case.states))).plan("marginal", names, **case.evidence)
    graph, tree = plan.induced_graph, plan.junction_tree
    assert set(tree) == set(map(frozenset, nx.find_cliques(graph)))
    assert not len(tree) or nx.is_tree(tree)
    for name in graph:
        assert nx.is_connected(tree.subgraph(clique for clique in tree if name in clique))
    shared = {frozenset(pair) for scope, _ in case.tables for pair in combinations(scope, 2)}
    assert all(frozenset((a, b)) in shared for a, b, fill in graph.edges(data="fill") if not fill)
    assert all(own == a & b for a, b, own in tree.edges(data="separator"))


def test_fill_edges_of_a_good_and_a_bad_order():
    hub, leaves = pgm.Variable("hub", 2), [pgm.Variable(name, 2) for name in range(4)]
    star = pgm.MRF(pgm.Factor([hub, leaf], np.ones((2, 2))) for leaf in leaves)
    for order, n_fill, n_cliques in [([0, 1, 2, 3, "hub"], 0, 4), (["hub", 0, 1, 2, 3], 6, 1)]:
        plan = VE(star, order).plan()
        assert sum(fill for _, _, fill in plan.induced_graph.edges(data="fill")) == n_fill
        assert len(plan.junction_tree) == n_cliques
        assert max(map(len, plan.junction_tree)) == plan.width + 1
        assert pgm.draw(plan).svg.count("stroke-dasharray") == n_fill
        assert "induced graph" not in pgm.draw(plan.junction_tree).svg


def test_names_are_kept_and_stay_text(tmp_path):
    a, turned = pgm.Variable("A", ["x", "y"]), pgm.Variable("A", ["y", "x"])
    model = pgm.MRF([pgm.Factor(a, [1, 2], name="prior"), pgm.Factor(turned, [1, 2]).named("<b>")])
    model.add(pgm.Count([a], at_most=1, state="x").named("quota"))
    model.set_table(0, [3, 4])
    pgm.save(model, tmp_path / "m.json")
    for own in (
        pgm.load(tmp_path / "m.json"),
        pickle.loads(pickle.dumps(model)),
        pgm.fit(model, {"A": ["x"]}),
    ):
        assert [each.name for each in own.factors] == ["prior", "<b>", "quota"]
    assert "prior(A) <b>(A) quota(A)" in repr(VE(model).plan())
    for shown in (pgm.draw(model).svg, VE(model).trace()._repr_html_()):
        assert "&lt;b&gt;" in shown
    with pytest.raises(pgm.InvalidModel, match="name is text"):
        pgm.Factor(a, [1, 2], name=3)


@pytest.mark.parametrize("order", [0, 1, 2])
def test_backpointers_lead_along_the_best_path(order):
    random, n = np.random.default_rng(order), max(order, 1)
    unary, steps = random.normal(size=(6, 3)), random.normal(size=(3,) * (order + 1))
    ends = random.normal(size=(2, 3))
    chain = pgm.Chain(
        unary, steps if order else None, *ends, labels=list("abc"), markov_order=order
    )
    pointers, path = chain.backpointers(), chain.argmax().assignment.tolist()
    assert set(pointers[:n].flat) == {None}
    for t in range(n, 6):
        assert pointers[(t, *map("abc".index, path[t - n + 1 : t + 1]))] == path[t - n]
    if order == 1:
        for t, label in product(range(1, 6), range(3)):
            paths = [(*each, label) for each in product(range(3), repeat=t)]
            best = max(
                paths,
                key=lambda p: (
                    ends[0, p[0]] + unary[range(t + 1), p].sum() + steps[p[:-1], p[1:]].sum()
                ),
            )
            assert pointers[t, label] == "abc"[best[-2]]


def test_messages_obey_the_rules_at_the_fixed_point():
    model = grid(3, 3)
    model.add(pgm.Parity(list(model.variables.values())[:7]))
    engine, seen = pgm.LoopyBP(model), {(2, 2): 1}
    first, *_, last = engine.trace(given=seen)
    assert (first.number, last.residual < 1e-8) == (1, True)
    assert last.beliefs.to_array() == approx(engine.marginals(given=seen).to_array(), abs=1e-6)
    for (number, name), message in last.to_variables.items():
        factor = model.factors[number]
        others = [each for each in factor.names if each != name]
        sent = reduce(mul, (last.to_factors[each, number] for each in others), factor)
        assert message.values == approx(sent.sum_out(others).normalize().values, abs=1e-6)
    assert repr(first).startswith("Iteration 1")


def test_on_the_command_line(run):
    assert "On the way back" in run(
        "plan example:garden --argmax --given Lawn=wet --trace -o p.svg"
    )
    data = json.loads(run("plan example:garden --log-partition --given Lawn=wet --trace --json"))
    assert data["result"]["log_table"] == approx(VE(GARDEN).log_partition({"Lawn": "wet"}))
