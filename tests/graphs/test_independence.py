import math
from collections import defaultdict
from itertools import combinations, pairwise, product

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.tuning import tuned
from tests import naive
from tests.strategies import cases


class Graph:
    """A random graph, as a structure for pgm and as a list of edges for enumeration."""

    def __init__(self, seed, is_directed, n=7):
        self.random, self.is_directed = np.random.default_rng(seed), is_directed
        self.names, density = self.random.permutation(n).tolist(), self.random.uniform(0.15, 0.55)
        self.edges = [
            pair for pair in combinations(self.names, 2) if self.random.random() < density
        ]
        graph = (nx.DiGraph if is_directed else nx.Graph)()
        graph.add_nodes_from(range(n))
        graph.add_edges_from(self.edges)
        self.model = (pgm.DGM if is_directed else pgm.MRF).from_graph(graph)

    def claim(self):
        names = self.random.permutation(self.names).tolist()
        a, b, c = np.cumsum([*self.random.choice([1, 1, 2], 2), self.random.integers(4)])
        return names[:a], names[a:b], names[b:c]

    def separates(self, x, y, given):
        return not any(
            naive.is_open(self.edges, self.is_directed, path, given)
            for path in naive.all_paths(self.edges, x, y)
        )

    def with_tables(self):
        if not self.is_directed:
            scopes = [*self.edges, *zip(self.names)]
            return pgm.MRF(
                pgm.Factor(
                    [pgm.Variable(name, 2) for name in scope], self.random.random((2,) * len(scope))
                )
                for scope in scopes
            )
        net = pgm.DGM()
        for name in self.names:
            parents = self.model.parents(name)
            net.add(name, 2, self.random.dirichlet([1, 1], (2,) * len(parents)), parents)
        return net


seeds = st.integers(0, 2**20)
graphs = st.builds(Graph, seeds, st.sampled_from([True, True, False]))
dags = st.builds(Graph, seeds, st.just(True), st.just(5))


def subsets_of(names):
    return [list(subset) for size in range(len(names) + 1) for subset in combinations(names, size)]


@settings(max_examples=600)
@given(graphs)
def test_separation_agrees_with_all_paths_and_its_reasons_are_true(graph):
    x, y, seen = graph.claim()
    verdict = graph.model.separated(x, y, seen)
    assert bool(verdict) == graph.separates(x, y, seen) == bool(graph.model.separated(y, x, seen))
    if verdict:
        assert all(set(path) & set(verdict.blockers) for path in naive.all_paths(graph.edges, x, y))
        assert all(
            (name in seen) != (f"leaving {name} " in str(verdict)) for name in verdict.blockers
        )
    else:
        assert verdict.path[0] in x
        assert verdict.path[-1] in y
        assert naive.is_open(graph.edges, graph.is_directed, verdict.path, seen)
        assert len(verdict.reasons()) == max(len(verdict.path) - 1, 2)
    if not graph.is_directed:
        assert graph.model.to_factor_graph().separated(x, y, seen).path == verdict.path


@given(graphs)
def test_random_tables_are_independent_exactly_where_the_graph_separates(graph):
    claim = graph.claim()
    found, is_separated = VE(graph.with_tables()).independent(*claim), graph.separates(*claim)
    assert (found.gap < 1e-13) == bool(found) == is_separated
    bare = VE(graph.model).independent(*claim)
    assert bool(bare) == is_separated
    if not bare:
        example, ve = bare.counterexample, VE(bare.model)
        assert bare.gap > 1e-6
        assert ve.marginal(list(example.event), example.condition | example.given)[
            example.event
        ] == approx(example.conditional)
        assert ve.marginal(list(example.event), example.given)[example.event] == approx(
            example.marginal
        )
        assert all(graph.model.graph.has_edge(*edge) for edge in bare.model.graph.edges)


def by_enumeration(joint, x, y, varied):
    """The largest gap and the conditional mutual information."""
    table, totals = joint.over(x + y + varied), defaultdict(int)
    split = {key: (key[: len(x)], key[len(x) : len(x + y)], key[len(x + y) :]) for key in table}
    for key, (a, b, c) in split.items():
        for part in (("x", a, c), ("y", b, c), ("z", c)):
            totals[part] += table[key]
    gap = information = 0
    for key, (a, b, c) in split.items():
        for one, other in [(("x", a, c), ("y", b, c)), (("y", b, c), ("x", a, c))]:
            if totals[other]:
                gap = max(gap, abs(table[key] / totals[other] - totals[one] / totals["z", c]))
        if table[key]:
            information += float(table[key] / joint.total) * naive.log(
                table[key] * totals["z", c] / totals["x", a, c] / totals["y", b, c]
            )
    return float(gap), information


@pytest.mark.parametrize("small_joint", [2**16, 0])
@given(cases(), st.data())
def test_the_numbers_agree_with_enumeration(small_joint, case, data):
    free = data.draw(st.permutations([name for name in case.states if name not in case.given]))
    joint = case.joint()
    if len(free) < 2 or not joint.total:
        return
    a = data.draw(st.integers(1, len(free) - 1))
    b, c = sorted(data.draw(st.integers(a + 1, len(free))) for _ in range(2))
    x, y, varied = free[:a], free[a:b], free[b:c]
    with tuned(small_joint=small_joint):
        found = VE(case.model).independent(
            x, y, varied, context=case.given, likelihood=case.likelihood
        )
    gap, information = by_enumeration(joint, x, y, varied)
    assert (found.gap, found.mutual_information) == approx((gap, information), abs=1e-9)
    assert bool(found) == (gap < 1e-9)
    if example := found.counterexample:
        for seen, expected in [
            (example.condition | example.given, example.conditional),
            (example.given, example.marginal),
        ]:
            there = naive.Joint(case.states, case.tables, seen, case.likelihood)
            assert float(
                there.over(list(example.event))[tuple(example.event.values())] / there.total
            ) == approx(expected)


@given(cases(), st.data())
def test_observations_are_ranked_by_mutual_information(case, data):
    target, joint = data.draw(st.sampled_from(list(case.states))), case.joint()
    if joint.total:
        found = VE(case.model).rank_observations(target, **case.evidence)
        others = [name for name in case.states if name != target and name not in case.given]
        assert found == approx(
            {name: by_enumeration(joint, [target], [name], [])[1] for name in others}, abs=1e-9
        )
        assert all(a >= b - 1e-12 for a, b in pairwise(found.values()))


@settings(max_examples=80)
@given(graphs)
def test_separators_blankets_and_the_list_of_independencies(graph):
    (x, y, seen), model = graph.claim(), graph.model
    seen, hidden = seen[:1], seen[1:2]
    others = [name for name in graph.names if name not in x + y + seen + hidden]
    working = [subset for subset in subsets_of(others) if graph.separates(x, y, seen + subset)]
    found = model.smallest_separator(x, y, seen, hidden)
    assert (found is None) == (not working)
    assert not working or (len(found) == len(working[0]) and set(found) in map(set, working))

    rest = [name for name in graph.names if name not in x]
    shields = (
        each
        for each in subsets_of(rest)
        if graph.separates(x, [name for name in rest if name not in each], each)
    )
    assert set(model.markov_blanket(x)) == set(next(shields))

    claims = model.independencies()
    assert all(graph.separates(*claim) for claim in claims)
    settled = {frozenset(pair) for claim in claims for pair in product(claim.x, claim.y)}
    assert len(settled) + len(graph.edges) == math.comb(len(graph.names), 2)


@settings(max_examples=80)
@given(dags)
def test_equivalence_and_what_moralising_loses(graph):
    def guarantees(model):
        return [
            bool(model.separated(a, b, rest))
            for a, b in combinations(range(5), 2)
            for rest in subsets_of({*range(5)} - {a, b})
        ]

    order, turned = graph.random.permutation(5).tolist(), nx.empty_graph(5, nx.DiGraph)
    turned.add_edges_from(sorted(edge, key=order.index) for edge in graph.edges)
    net, other, mrf = graph.model, pgm.DGM.from_graph(turned), graph.model.to_mrf()
    assert bool(net.markov_equivalent(other)) == (guarantees(net) == guarantees(other))
    lost = net.lost_independencies()
    assert all(graph.separates(*claim) and not mrf.separated(*claim) for claim in lost)
    assert len(lost) == mrf.graph.number_of_edges() - len(graph.edges)
    assert bool(lost) == (guarantees(net) != guarantees(mrf))


def test_a_collider_and_its_descendant():
    net = pgm.DGM.from_graph([("A", "C"), ("B", "C"), ("C", "D")])
    assert net.separated("A", "B").blockers == ["C"]
    assert (
        net.separated("A", "B", given=["C"]).path
        == net.separated("A", "B", given="D").path
        == ["A", "C", "B"]
    )
    assert "collider A -> C <- B: opened by observing its descendant D" in str(
        net.separated("A", "B", given={"D": 1})
    )
    assert "only the first has the unshielded collider" in str(
        net.markov_equivalent(pgm.DGM.from_graph([("A", "C"), ("C", "B"), ("C", "D")]))
    )


@pytest.fixture
def xor():
    net = pgm.DGM()
    net.add("A", 2, [0.5, 0.5])
    net.add("B", 2, [0.5, 0.5])
    net.add("C", 2, [[[1, 0], [0, 1]], [[0, 1], [1, 0]]], parents=["A", "B"])
    return VE(net)


def test_sets_are_tested_jointly(xor):
    assert xor.independent("A", "B", given=())
    assert "not separated, yet independent" in str(xor.independent("A", "C"))
    jointly = xor.independent("A", ["B", "C"])
    assert (bool(jointly), jointly.gap, jointly.mutual_information) == (
        False,
        approx(0.5),
        approx(math.log(2)),
    )
    assert xor.independent("A", ["B", "C"], tolerance=0.6)


def test_a_context_and_a_rare_dependence():
    net = pgm.DGM()
    net.add("Switch", ["off", "on"], [1, 1e-250])
    net.add("A", 2, [1, 1e-200])
    net.add("B", 2, [[[0.5, 0.5]] * 2, np.eye(2)], parents=["Switch", "A"])
    assert VE(net).independent("A", "B", given={"Switch": "off"})
    assert VE(net).independent("A", "B", given=["Switch"]).counterexample.given == {"Switch": "on"}


def test_a_structure_without_any_edge():
    assert VE(pgm.MRF.from_graph(nx.empty_graph(2))).independent(0, 1)


def test_the_smallest_separator_is_not_just_a_minimal_one():
    net = pgm.DGM.from_graph([("A", "X"), ("A", "B"), ("B", "X"), ("C", "B"), ("C", "Y")])
    assert net.smallest_separator("X", "Y") == ["C"]
    assert net.smallest_separator("X", "Y", hidden="C") == ["A", "B"]


def test_long_paths_and_many_givens():
    names = list(range(3000))
    net = pgm.DGM.from_graph(pairwise(names))
    assert net.separated(0, 2999).path == names
    assert VE(net).independent(0, 2999).gap > 0.1
    assert (
        VE(VE(net).independent(0, 2999).model)
        .independent(5, 6, given=names[:5] + names[7:])
        .counterexample
    )


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda ve: ve.model.separated("a", "B"), "did you mean 'A'"),
        (lambda ve: ve.independent("A", "B", given=["c"]), "did you mean 'C'"),
        (lambda ve: ve.independent("A", ["B", "A"]), "'A' cannot stand in two parts"),
        (lambda ve: ve.independent("A", []), "at least one variable"),
        (lambda ve: ve.independent("A", "B", tolerance=-1), "not negative"),
        (lambda ve: VE(ve.model.do({"C": 0})).independent("A", "B", {"C": 1}), "impossible"),
        (lambda ve: VE(ve.model, max_memory=200).independent("A", ["B", "C"]), "smaller sets"),
        (lambda ve: ve.model.markov_equivalent(ve.model.to_mrf()), "two DGMs"),
    ],
)
def test_mistakes_are_explained(xor, mistake, message):
    with pytest.raises(pgm.PGMError, match=message):
        mistake(xor)
