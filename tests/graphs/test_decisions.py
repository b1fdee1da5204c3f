"""Influence diagrams, against an enumeration of strategies and against decision trees."""

import copy
import math
from itertools import product

import numpy as np
import pytest

import pgm
from pgm.cli import main
from tests.data import DATA, needs_data

VE = pgm.VariableElimination


def random_diagram(seed, n_chance=4, n_decisions=2, sizes=(2, 2), most_seen=1):
    random, diagram, earlier = np.random.default_rng(seed), pgm.InfluenceDiagram(), []

    def some(most):
        names = random.permutation(list(diagram.variables)).tolist()[: random.integers(most + 1)]
        return names, [diagram.variables[name].size for name in names]

    for n, is_decision in enumerate(random.permutation([0] * n_chance + [1] * n_decisions)):
        size = int(random.choice(sizes))
        if is_decision:
            diagram.add_decision(f"d{n}", size, sorted({*some(most_seen)[0], *earlier}))
            earlier = [f"d{n}"]
        else:
            parents, shape = some(3)
            diagram.add(f"c{n}", size, random.dirichlet([0.6] * size, shape), parents)
    for n in range(3 + n_chance // 10):
        parents, shape = some(3)
        parents, shape = (
            (parents, shape)
            if parents or n_chance < 10
            else (earlier, [diagram.variables[earlier[0]].size])
        )
        diagram.add_utility(f"u{n}", random.normal(0, 10, shape), parents)
    return diagram


def worlds(diagram, given=None, likelihood=None):
    """Each assignment that agrees with the evidence, with its weight and its utility."""
    for states in product(*(each.states for each in diagram.variables.values())):
        row = dict(zip(diagram.variables, states, strict=True))
        if (given or {}).items() <= row.items():
            weight = math.prod(each[row] for each in diagram.factors)
            weight *= math.prod(own[row[name]] for name, own in (likelihood or {}).items())
            parts = (
                each.values[tuple(v.states.index(row[v.name]) for v in each.variables)]
                for each in diagram.utilities.values()
            )
            yield row, weight, sum(parts)


def memories(diagram):
    known, result = [], {}
    for name in diagram.decisions:
        known = list(dict.fromkeys([*known, *diagram.as_declared.parents(name)]))
        result[name], known = known, [*known, name]
    return result


def best_of_all_strategies(diagram, given=None, likelihood=None):
    rows = list(worlds(diagram, given, likelihood))
    weights, utilities = np.array([each[1:] for each in rows]).T
    followed = np.ones((1, len(rows)), bool)  # strategies x worlds
    for name, known in memories(diagram).items():
        if name not in (given or {}):
            cases = [tuple(row[each] for each in known) for row, *_ in rows]
            distinct = sorted(set(cases))
            policies = np.array(list(product(range(2), repeat=len(distinct))))
            agree = policies[:, list(map(distinct.index, cases))] == [row[name] for row, *_ in rows]
            followed = (followed[:, None] & agree).reshape(-1, len(rows))
    return (followed @ (weights * utilities) / (followed @ weights)).max()


def by_decision_tree(diagram):
    known = memories(diagram)

    def value(rows, decisions):
        if not decisions:
            return sum(weight * utility for _, weight, utility in rows)
        branches = {}
        for each in rows:
            seen = tuple(each[0][name] for name in known[decisions[0]])
            branches.setdefault(seen, {}).setdefault(each[0][decisions[0]], []).append(each)
        return sum(
            max(value(own, decisions[1:]) for own in options.values())
            for options in branches.values()
        )

    return value(list(worlds(diagram)), diagram.decisions)


@pytest.mark.parametrize("seed", range(30))
def test_no_strategy_is_better(seed):
    diagram = random_diagram(seed)
    strategy = VE(diagram).decide()
    assert strategy.expected_utility == pytest.approx(best_of_all_strategies(diagram))
    assert VE(diagram).expected_utility(strategy.policies) == pytest.approx(
        strategy.expected_utility
    )
    for name in diagram.variables:
        causes = diagram.as_declared.structure.ancestors([name]).keys() & diagram.decisions
        taken = dict.fromkeys(causes, 1)
        for evidence in [(taken | {name: 1}, None), (taken, {name: [0.1, 2.0]})]:
            found = VE(diagram).decide(*evidence).expected_utility
            assert found == pytest.approx(best_of_all_strategies(diagram, *evidence))


@pytest.mark.parametrize("seed", range(12))
def test_larger_diagrams_agree_with_their_decision_trees(seed):
    diagram = random_diagram(seed, 5, 3, (2, 3), 3)
    order = ["auto", "min_degree", list(diagram.variables)][seed % 3]
    assert VE(diagram, order).decide().expected_utility == pytest.approx(by_decision_tree(diagram))


@pytest.fixture
def oil():
    oil = pgm.InfluenceDiagram()
    oil.add("Oil", ["dry", "wet", "soaking"], [0.5, 0.3, 0.2])
    oil.add_decision("Test", ["yes", "no"])
    results = [[[0.1, 0.3, 0.6, 0], [0.3, 0.4, 0.3, 0], [0.5, 0.4, 0.1, 0]], [[0, 0, 0, 1]] * 3]
    oil.add("Result", ["closed", "open", "diffuse", "none"], results, ["Test", "Oil"])
    oil.add_decision("Drill", ["yes", "no"], "Result")
    oil.add_utility("Cost", {"no": 0, "yes": -10}, "Test")
    oil.add_utility("Payoff", [[-70, 50, 200], [0, 0, 0]], ["Drill", "Oil"])
    return oil


def test_the_oil_wildcatter(oil):
    ve = VE(oil)
    strategy = ve.decide()
    assert strategy.expected_utility == pytest.approx(22.5)
    assert strategy.policies["Test"].choice() == "yes"
    assert strategy.policies["Drill"].choice({"Test": "yes", "Result": "diffuse"}) == "no"
    assert ve.expected_utility({"Test": "no", "Drill": "yes"}) == pytest.approx(20)
    assert ve.value_of_information("Oil", "Drill") == pytest.approx(55 - 22.5)
    assert ve.value_of_information("Result", "Drill") == 0
    assert ve.decide({"Test": "yes", "Result": "closed"}).expected_utility == pytest.approx(77.5)
    assert oil.known_at("Drill") == ["Test", "Result"]


def test_a_policy_has_only_what_matters(oil):
    oil.add("Weather", 2, [0.5, 0.5])
    oil.add_decision("Sell", 2, ["Drill", "Weather"])
    oil.add_utility("Price", lambda weather, sell: weather == sell, ["Weather", "Sell"])
    assert VE(oil).decide().policies["Sell"].parents == ["Weather"]


def test_what_has_no_answer_is_refused(oil, tmp_path):
    ve, unordered = VE(oil), copy.copy(oil)
    unordered.add_decision("Sell", 2)
    peeking = pgm.Factor([oil.variables["Oil"], oil.variables["Test"]], [[1, 0]] * 3)
    for call, message in [
        (VE(unordered).decide, "'Sell'.* have no order"),
        (lambda: ve.decide({"Result": "open"}), "still to be decided"),
        (lambda: ve.decide({"Test": "no", "Result": "open"}), "Result"),
        (lambda: ve.value_of_information("Result", "Test"), "cannot be known before"),
        (lambda: ve.expected_utility({"Test": peeking, "Drill": "no"}), "does not know"),
        (lambda: ve.expected_utility({"Test": "no"}), "no policy for 'Drill'"),
        (lambda: oil.add_utility("Fine", [0, -math.inf], "Test"), "finite"),
        (ve.marginals, "with_policies"),
        (lambda: pgm.fit(oil, {"Oil": ["dry"]}), "with_policies"),
        *(
            (lambda s=s: pgm.save(oil, tmp_path / f"m.{s}"), "(?i)influence")
            for s in ["bif", "uai"]
        ),
    ]:
        with pytest.raises(pgm.PGMError, match=message):
            call()


@pytest.mark.parametrize("suffix", ["json", "xdsl", "net", "xml"])
def test_files_keep_a_diagram(oil, tmp_path, suffix):
    oil.add_utility("Fee", -1.5)
    pgm.save(oil, path := tmp_path / f"oil.{suffix}")
    loaded = pgm.load(path)
    assert set(loaded.factors) == set(oil.factors)
    assert repr(VE(loaded).decide()) == repr(VE(oil).decide())


def test_genies_weights_scale_the_utilities(oil, tmp_path):
    pgm.save(oil, path := tmp_path / "oil.xdsl")
    total = '<mau id="All"><parents>Cost Payoff</parents><weights>0 2</weights></mau></nodes>'
    path.write_text(path.read_text().replace("</nodes>", total))
    assert VE(pgm.load(path)).decide().expected_utility == pytest.approx(65)


def test_the_command_and_the_picture(oil, tmp_path, capsys):
    pgm.save(oil, path := str(tmp_path / "oil.json"))
    assert not main(["decide", path])
    assert not main(["decide", path, "--value-of", "Oil", "--before", "Drill"])
    assert not main(["info", path])
    printed = capsys.readouterr().out
    assert all(each in printed for each in ["utility: 22.5", "information: 32.5", "(utility)"])
    assert "Payoff" in pgm.draw(oil, given={"Test": "yes"}).svg


@needs_data
@pytest.mark.parametrize(
    "name",
    [
        *(
            f"more/decision_{each}"
            for each in ["asia.xml", "holmes.xdsl", "oil.xml", "venture.xdsl"]
        ),
        "formats/xdsl/influence_Pinball.xdsl",
    ],
)
def test_files_from_other_programs(name):
    diagram = pgm.load(DATA / name)
    assert VE(diagram).decide().expected_utility == pytest.approx(by_decision_tree(diagram))
