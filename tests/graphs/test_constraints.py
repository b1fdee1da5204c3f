"""Every structured factor is its written-out table, in every engine and question."""

import math
import pickle
from itertools import product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.tuning import tuned
from tests import naive
from tests.strategies import Case, assert_logs_close, factors, orders, subsets

STATES = [[0, 1], [1, 0], [0, 1, 2], [2, 1, 0], [0, 3], [0]]


@pytest.fixture(autouse=True)
def _never_in_full(tune):
    tune(most_entries_in_full=0)


@st.composite
def structured(draw, states, scope):
    """A factor whose variables list their states in any order, and its rule in plain Python."""
    variables = [pgm.Variable(name, draw(st.permutations(states[name]))) for name in scope]
    kind = draw(st.sampled_from(["parity", "count", "clause", "different", "rows", "gate"]))
    picked = {name: set(draw(subsets(states[name]))) for name in scope}

    def n_picked(row):
        return sum(state in picked[name] for name, state in zip(scope, row, strict=True))

    low = draw(st.integers(0, len(scope)))
    if kind == "parity":
        return pgm.Parity(variables, odd=low % 2), lambda row: np.count_nonzero(row) % 2 == low % 2
    if kind == "count":
        high = draw(st.none() | st.integers(low, len(scope) + 1))
        factor = pgm.Count(variables, low, high, state=picked)
        return factor, lambda row: low <= n_picked(row) <= (99 if high is None else high)
    if kind == "clause":
        weight = draw(st.sampled_from([None, 1.5, -2.0, 600.0]))
        factor = pgm.Clause({each: picked[each.name] for each in variables}, weight)
        return factor, lambda row: math.exp(weight or 0) if n_picked(row) else weight is not None
    if kind == "rows" and scope:
        listed = draw(subsets(product(*(states[name] for name in scope)), 5))
        rows = {row: draw(st.sampled_from([0.0, 0.5, 3.0, 1e-200])) for row in listed}
        return pgm.Factor.from_rows(variables, rows), lambda row: rows.get(row, 0.0)
    if kind == "gate" and scope and variables[-1].size == 2:
        net = pgm.DGM()
        for each in variables[:-1]:
            net.add(each.name, each.states, [1 / each.size] * each.size)
        net.add(scope[-1], variables[-1].states, pgm.AtLeast(low), parents=scope[:-1])
        return net.factors[-1], lambda row: (np.count_nonzero(row[:-1]) >= low) == bool(row[-1])
    return pgm.AllDifferent(variables), lambda row: len(set(row)) == len(row)


def twin(states, scope, rule):
    return scope, {row: float(rule(row)) for row in product(*(states[name] for name in scope))}


@st.composite
def cases(draw, most_constraints=3, most_arity=1):
    states = {name: draw(st.sampled_from(STATES)) for name in "ABCDEF"[: draw(st.integers(2, 6))]}
    model, tables = pgm.FactorGraph(), []
    for name, labels in states.items():
        model.add_variable(pgm.Variable(name, labels))
    for _ in range(draw(st.integers(1, most_constraints))):
        scope = draw(st.permutations(list(states)))[draw(st.integers(0, len(states))) :]
        factor, rule = draw(structured(states, scope))
        model.add(factor)
        tables.append(twin(states, scope, rule))
    for _ in range(draw(st.integers(0, 4))):
        factor, table = draw(factors(states, draw(subsets(states, most_arity)), [0.3, 1.1, 2.9, 7]))
        model.add(factor)
        tables.append(table)
    seen = {name: draw(st.sampled_from(states[name])) for name in draw(subsets(states, 1))}
    weights = {name: [0.5, 2.0, 0.1][: len(states[name])] for name in draw(subsets(states, 2))}
    return Case(model, states, tables, seen, weights)


def entropy_of(joint):
    return -sum(
        float(w / joint.total) * naive.log(w / joint.total) for w in joint.weights.values() if w
    )


@given(cases(), st.data())
def test_a_factor_is_its_table(tmp_path_factory, case, data):
    path = tmp_path_factory.mktemp("files") / "model.json"
    pgm.save(case.model, path)
    for model in (case.model, pgm.load(path), pickle.loads(pickle.dumps(case.model))):
        for factor, (scope, table) in zip(model.factors, case.tables, strict=True):
            states = {each.name: each.states for each in factor.variables}
            assert factor.names == scope
            row = data.draw(st.sampled_from(list(table)))
            assert factor[dict(zip(scope, row, strict=True))] == approx(table[row], rel=1e-12)
            assert factor.values.ravel() == approx(
                [table[each] for each in product(*(states[name] for name in scope))],
                rel=1e-12,
                abs=0,
            )


@settings(max_examples=40)
@given(case=cases(most_arity=2), data=st.data())
def test_exact_questions(each_path, case, data):
    joint, names = case.joint(), data.draw(subsets(case.states, 4))
    engine = VE(case.model, data.draw(orders(case.states, names)))
    assert engine.log_partition(**case.evidence) == approx(naive.log(joint.total))
    assert engine.count_solutions(**case.evidence) == sum(map(bool, joint.weights.values()))
    if not joint.total:
        for question in (engine.factor_marginals, engine.entropy, engine.argmax):
            with pytest.raises(pgm.ImpossibleEvidence):
                question(**case.evidence)
        return
    marginals = engine.marginals(**case.evidence)
    assert list(marginals) == list(case.states)
    for name, marginal in marginals.items():
        assert_logs_close(marginal.log_values, joint.log_posterior([name]))
    assert_logs_close(
        engine.marginal(names, **case.evidence).log_values, joint.log_posterior(names)
    )
    assert_factor_marginals(engine, case)
    assert engine.entropy(**case.evidence) == approx(entropy_of(joint), abs=1e-9)

    for asked in (None, names):
        weights = sorted(joint.over(case.states if asked is None else asked).values(), reverse=True)
        best = engine.top_k(3, asked, **case.evidence)
        assert [each.log_score for each in best] == approx([naive.log(w) for w in weights[:3] if w])
        assert set(best[0].assignment) == set(case.states if asked is None else asked) - set(
            case.given
        )
    for name, marginal in engine.max_marginals(**case.evidence).items():
        assert_logs_close(
            marginal.log_values, list(map(naive.log, joint.over([name], max).values()))
        )
    drawn = engine.sample(20, **case.evidence, seed=0)
    assert all(joint.weights[row] for row in zip(*drawn.values(), strict=True))


def assert_factor_marginals(engine, case):
    joint = case.joint()
    found = engine.factor_marginals(**case.evidence)
    for marginal, (scope, _) in zip(found, case.tables, strict=True):
        assert marginal.names == scope
        expected = {row: float(weight / joint.total) for row, weight in joint.over(scope).items()}
        assert {row: marginal[dict(zip(scope, row, strict=True))] for row in expected} == approx(
            expected, abs=1e-9
        )


@given(cases(most_constraints=1), st.sampled_from([pgm.LoopyBP, pgm.MiniBucket]), st.booleans())
def test_approximate_engines_are_exact_where_they_promise(case, kind, in_lanes):
    """One constraint is a tree, but for the counts or pairs of AllDifferent."""
    joint, engine = case.joint(), kind(case.model)
    has_loops = kind is pgm.LoopyBP and isinstance(case.model.factors[0], pgm.AllDifferent)
    if has_loops or not joint.total:
        return
    with tuned(propagates_in_lanes=in_lanes):
        for name, marginal in engine.marginals(**case.evidence).items():
            assert marginal.values == approx(np.exp(joint.log_posterior([name])), abs=1e-9)
    assert engine.log_partition(**case.evidence) == approx(naive.log(joint.total), abs=1e-9)
    assert engine.argmax(**case.evidence).log_score == approx(
        naive.log(max(joint.weights.values()))
    )
    assert engine.entropy(**case.evidence) == approx(entropy_of(joint), abs=1e-8)
    assert_factor_marginals(engine, case)


@pytest.mark.filterwarnings("ignore:loopy belief|no assignment")
@given(cases(most_arity=2))
def test_approximate_engines_on_loops(case):
    joint, bounds = case.joint(), pgm.MiniBucket(case.model, max_entries=8)
    if not joint.total:
        return
    assert bounds.log_partition(**case.evidence) >= naive.log(joint.total) - 1e-9
    for engine in (bounds, pgm.LoopyBP(case.model, max_iterations=40)):
        best = engine.argmax(**case.evidence)
        row = tuple((best.assignment | case.given)[name] for name in case.states)
        assert best.log_score == approx(naive.log(joint.weights[row]))
        for name, marginal in engine.marginals(**case.evidence).items():
            assert (marginal.values > 0)[np.array(joint.log_posterior([name])) > -600].all()


@given(st.lists(st.sampled_from(STATES), min_size=5, max_size=6), st.integers(0, 7), st.data())
def test_at_least_in_a_network(labels, k, data):
    net, states, tables = pgm.DGM(), dict(enumerate(labels)), []
    for name, own in states.items():
        chances = np.arange(1.0, len(own) + 1) / sum(range(len(own) + 1))
        net.add(name, own, chances)
        tables.append(([name], dict(zip(product(own), chances, strict=True))))
    net.add("C", ["yes", "no"], pgm.AtLeast(k), parents=list(states))
    states["C"] = ["yes", "no"]
    tables.append(
        twin(
            states,
            list(states),
            lambda row: (np.count_nonzero(row[:-1]) >= k) == (row[-1] == "yes"),
        )
    )
    case = Case(net, states, tables, data.draw(st.sampled_from([{}, {"C": "yes"}, {0: 0}])), {})
    joint, names = case.joint(), data.draw(subsets(states))
    engine = VE(net, data.draw(orders(states, names)))
    assert engine.log_partition(case.given) == approx(naive.log(joint.total))
    if joint.total:
        best = engine.argmax(names, case.given)
        assert best.log_score == approx(naive.log(max(joint.over(names).values())))
        assert_factor_marginals(engine, case)
        assert engine.entropy(case.given) == approx(entropy_of(joint))


def bits(n):
    return [pgm.Variable(name, 2) for name in range(n)]


def test_large_constraints_cost_little():
    many = bits(300)
    for factor, count in [
        (pgm.Parity(many, odd=True), 2**299),
        (pgm.Count(many, at_most=5), sum(math.comb(300, k) for k in range(6))),
        (pgm.Count(many, at_least=297), sum(math.comb(300, k) for k in range(4))),
        (pgm.Count(many[:60], 30, 30), math.comb(60, 30)),
        (pgm.Clause(dict.fromkeys(many, 1)), 2**300 - 1),
        (pgm.Factor.from_rows(many, [(0,) * 300, (1,) * 300]), 2),
    ]:
        engine = VE(pgm.MRF([factor]), max_work=1e7)
        assert engine.count_solutions() == count
        assert engine.entropy() == approx(math.log(count))
        assert factor[engine.argmax(factor.names).assignment] == 1.0
        assert set(engine.plan().order) == set(factor.names)
        assert len(repr(factor)) < 200
        assert factor == pickle.loads(pickle.dumps(factor))
        with pytest.raises(pgm.TooLarge):
            factor.values  # noqa: B018
    assert engine.factor_marginals()[0][(1,) * 300] == approx(0.5)


def test_five_of_a_thousand(tmp_path):
    net = pgm.DGM()
    for name in range(1000):
        net.add(name, ["no", "yes"], [0.998, 0.002])
    net.add("Down", ["no", "yes"], pgm.AtLeast(5), parents=range(1000))
    fewer = sum(math.comb(1000, k) * 0.002**k * 0.998 ** (1000 - k) for k in range(5))
    for number, model in enumerate([net, net.to_factor_graph()]):
        pgm.save(model, path := tmp_path / f"{number}.json")
        for engine in (VE(pgm.load(path)), pgm.LoopyBP(model)):
            assert engine.marginal("Down")["no"] == approx(fewer, rel=1e-11)


def test_queens_are_counted_exactly():
    queens = [pgm.Variable(row, 8) for row in range(8)]
    board = pgm.MRF(
        pgm.Factor.from_function([a, b], lambda x, y, d=b.name - a.name: abs(x - y) not in (0, d))
        for a in queens
        for b in queens[a.name + 1 :]
    )
    assert repr(VE(board).count_solutions()) == "92"


def test_an_assignment_is_proven():
    from scipy.optimize import linear_sum_assignment

    gains = np.random.default_rng(0).normal(size=(15, 15))
    workers = [pgm.Variable(name, 15) for name in range(15)]
    graph = pgm.MRF([pgm.AllDifferent(workers), *map(pgm.Factor.from_log, workers, gains)])
    best = VE(graph).argmax()
    assert list(best.assignment.values()) == linear_sum_assignment(-gains)[1].tolist()
    assert (
        VE(pgm.MRF([pgm.AllDifferent([pgm.Variable(n, 9) for n in range(9)])])).count_solutions()
        == 362_880
    )


def test_a_fit_keeps_constraints():
    a, b, c = three = bits(3)
    graph = pgm.FactorGraph([pgm.Parity(three), pgm.Factor([a, b], np.ones((2, 2)))])
    rows = {0: [0, 1, 1, 1], 1: [0, 1, 0, 0], 2: [0, 0, 1, 1]}
    fitted = pgm.fit(graph, rows, pseudocount=1)
    assert fitted.factors[0] is graph.factors[0]
    assert VE(fitted).marginal([0, 1]).values == approx(np.array([[2, 1], [3, 2]]) / 8, abs=1e-5)
    with pytest.raises(pgm.ImpossibleEvidence, match="row 0 contradicts"):
        pgm.fit(graph, {0: [1], 1: [0], c.name: [0]})


def test_a_constraint_is_drawn_as_one_named_factor():
    for kind in (pgm.MRF, pgm.FactorGraph):
        svg = pgm.draw(kind([pgm.Count(bits(30), at_most=5)])).svg
        assert (svg.count('class="node"'), svg.count('class="edge"')) == (31, 30)
        assert "at most 5" in svg


COLOUR, BIT = pgm.Variable("Colour", ["red", "blue"]), pgm.Variable("Bit", 2)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: pgm.Parity([COLOUR]), "cannot tell which state of 'Colour' is on"),
        (lambda: pgm.Parity([BIT, BIT]), "more than once"),
        (lambda: pgm.Parity(["A"]), "over Variable objects"),
        (lambda: pgm.Parity([BIT], odd="no"), "True or False"),
        (lambda: pgm.Count([COLOUR], state="green"), "has the state 'green'"),
        (lambda: pgm.Count([COLOUR], state={"Color": "red"}), "state names 'Color'"),
        (lambda: pgm.Count([BIT], 2, 1), "no count is"),
        (lambda: pgm.Count([BIT], at_most=1.5), "whole number"),
        (lambda: pgm.Clause({BIT: 2}), "no state 2"),
        (lambda: pgm.Clause({BIT: 1}, math.inf), "None if the clause must hold"),
        (lambda: pgm.AtLeast(-1), "not negative"),
        (lambda: pgm.Factor.from_rows([BIT, COLOUR], {(0,): 1}), "needs 2 states"),
        (lambda: pgm.Factor.from_rows([BIT], {0: -1}), "holds -1.0 at Bit=0"),
        (lambda: pgm.Factor.from_rows([BIT], [0, "0"]), "two rows for Bit=0"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(pgm.InvalidModel, match=message):
        make()
