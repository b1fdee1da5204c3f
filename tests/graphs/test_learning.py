"""Learning graphs, bins and the classifier."""

import math
from collections import Counter
from itertools import combinations, permutations, product

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import pgm
from pgm.cli import main


def random_net(seed, n):
    random, net = np.random.default_rng(seed), pgm.DGM()
    for child in range(n):
        parents = [f"v{each}" for each in random.permutation(child)[: random.integers(4)]]
        shape, size = [net.variables[each].size for each in parents], int(random.integers(2, 4))
        net.add(f"v{child}", size, random.dirichlet([0.5] * size, shape), parents)
    return net


def drawn(net, n_rows, seed=0):
    return pd.DataFrame(pgm.VariableElimination(net).sample(n_rows, seed=seed))


def family_score(rows, child, parents, kind):
    cells = Counter(zip(*(rows[each] for each in (*parents, child)), strict=True))
    totals = Counter(cell[:-1] for cell in cells.elements())
    size, n_contexts = rows[child].nunique(), math.prod(rows[each].nunique() for each in parents)
    if kind == "bic":
        fit = sum(n * math.log(n / totals[cell[:-1]]) for cell, n in cells.items())
        return fit - math.log(len(rows)) / 2 * n_contexts * (size - 1)

    def rising(counts, prior):
        return sum(math.lgamma(n + prior) - math.lgamma(prior) for n in counts.values())

    return rising(cells, 1 / n_contexts / size) - rising(totals, 1 / n_contexts)


def best_score(rows, kind, is_legal):
    names = list(rows)
    scores = {
        child: {
            frozenset(own): family_score(rows, child, own, kind)
            for size in range(len(names))
            for own in combinations(set(names) - {child}, size)
            if is_legal(child, own)
        }
        for child in names
    }

    def best(child, earlier):
        return max((s for own, s in scores[child].items() if own <= earlier), default=-math.inf)

    return max(
        sum(best(child, set(order[:place])) for place, child in enumerate(order))
        for order in permutations(names)
    )


@pytest.mark.parametrize("seed", range(16))
def test_the_search_finds_the_optimum(seed):
    rows, kind = drawn(random_net(seed, 4 + seed % 3), 300), ["bic", "bdeu"][seed % 2]
    rules = {}
    if seed >= 6:
        rules = {"required": [("v3", "v0")], "forbidden": [("v0", "v1"), ("v1", "v0")]}
        rules |= {"tiers": [["v2"], ["v1"]], "max_parents": 2}

    def is_legal(child, own):
        arcs = {(each, child) for each in own}
        has_all = child != "v0" or "v3" in own
        return not rules or (
            has_all and len(own) <= 2 and not arcs & {*rules["forbidden"], ("v1", "v2")}
        )

    net = pgm.learn_network(rows, score=kind, **rules)
    assert all(is_legal(name, net.parents(name)) for name in rows)
    own = sum(family_score(rows, name, net.parents(name), kind) for name in rows)
    assert own == pytest.approx(best_score(rows, kind, is_legal), abs=1e-3)
    assert own == pytest.approx(net.report.score, abs=1e-3)
    assert own == pytest.approx(pgm.structure_score(net, rows, kind), abs=1e-3)


def test_a_larger_search_beats_the_true_graph_and_repeats():
    true = random_net(1, 20)
    rows = drawn(true, 2000)
    one, other = (pgm.learn_network(rows, n_jobs=n, required=[("v5", "v2")]) for n in (1, 2))
    assert list(one.graph.edges) == list(other.graph.edges)
    assert "v5" in one.parents("v2")
    assert pgm.learn_network(rows).report.score >= pgm.structure_score(true, rows) - 1e-3


def test_weights_count_as_rows():
    rows = drawn(random_net(2, 5), 1000)
    weighted = pgm.learn_network(rows.value_counts().reset_index(), weights="count")
    assert weighted.report.score == pytest.approx(pgm.learn_network(rows).report.score)


@pytest.mark.parametrize("most_work", [0, 1e6])
def test_gaps_leave_the_graph_as_it_is(most_work, monkeypatch):
    monkeypatch.setattr("pgm.learn.structure.learning._MOST_WORK_PER_ROW", most_work)
    rows = drawn(pgm.load("example:garden"), 4000)
    holed = rows.mask(np.random.default_rng(0).random(rows.shape) < 0.2)
    net = pgm.learn_network(holed)
    assert not net.difference(pgm.learn_network(rows))
    by_em = pgm.VariableElimination(pgm.fit(net, holed, pseudocount=1)).log_partition_batch(rows)
    own = pgm.VariableElimination(net).log_partition_batch(rows)
    assert own.mean() == pytest.approx(by_em.mean(), abs=0.005)
    empty = pgm.DGM.from_parents({name: [] for name in rows})
    assert pgm.structure_score(net, holed) > pgm.structure_score(empty, holed)


@pytest.mark.parametrize("seed", range(12))
def test_reversible_arcs_are_those_that_an_equivalent_graph_turns(seed):
    net = random_net(seed, 5)

    def colliders(graph):
        pairs = ((c, a, b) for c in graph for a, b in combinations(sorted(graph.pred[c]), 2))
        return {(c, a, b) for c, a, b in pairs if b not in nx.all_neighbors(graph, a)}

    arcs, turned = list(net.graph.edges), set()
    for steps in product([1, -1], repeat=len(arcs)):
        other = nx.DiGraph([arc[::step] for arc, step in zip(arcs, steps, strict=True)])
        other.add_nodes_from(net.graph)
        if nx.is_directed_acyclic_graph(other):
            is_same = colliders(other) == colliders(net.graph)
            assert is_same == (not net.difference(pgm.DGM.from_graph(other)))
            turned |= set(arcs) - set(other.edges) if is_same else set()
    assert set(net.reversible_arcs()) == turned


def test_confidence_is_drawn_as_thickness():
    rows = drawn(pgm.load("example:garden"), 1000)
    net = pgm.learn_network(rows, bootstrap=5, effort=0)
    assert set(net.report.confidence) == set(net.graph.edges)
    assert max(net.report.confidence.values()) == 1.0
    assert 'stroke-width="3.3"' in pgm.draw(net)._repr_svg_()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"required": [("v0", "v1"), ("v1", "v0")]}, "cycle"),
        ({"required": [("v0", "v1")], "tiers": ["v1", "v0"]}, "against the tiers"),
        ({"required": [("v0", "v1")], "max_parents": 0}, "the most is 0"),
        ({"forbidden": [("v0", "w1")]}, "no variable is named 'w1'"),
        ({"tiers": [["v0"], ["v0"]]}, "two tiers"),
        ({"score": "aic"}, "bdeu"),
        ({"equivalent_sample_size": 2}, "goes with"),
        ({"bins": 0}, "bins must be"),
        ({"bins": {"v0": [5, 9]}}, "leave out its value"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(pgm.PGMError, match=message):
        pgm.learn_network(drawn(random_net(0, 3), 200), **options)


def test_numbers_find_their_intervals(tmp_path):
    age = pgm.Variable.from_edges("Age", [0, 18, 65, math.inf])
    assert [age.index(each) for each in (0, 17.9, 18, "65", "30,5", 1e9)] == [0, 0, 1, 2, 1, 2]
    for outside in (-1, "old", "1,000", True):
        with pytest.raises(pgm.UnknownName):
            age.index(outside)
    assert pgm.Variable("cut", ["(0, 1]", "(1, 2]"]).index(1) == 0
    with pytest.raises(pgm.InvalidModel, match="rising"):
        pgm.Variable.from_edges("Age", [0, 0])
    net = pgm.DGM()
    net.add("Age", age.states, [0.2, 0.6, 0.2])
    net.add("Ill", 2, [[1, 0], [0.75, 0.25], [0.5, 0.5]], "Age")
    pgm.save(net, tmp_path / "net.json")
    ve = pgm.VariableElimination(pgm.load(tmp_path / "net.json"))
    assert ve.marginal("Ill", {"Age": 30.2})[1] == pytest.approx(0.25)
    batch = ve.marginals_batch({"Age": [3, "70", None, 999]}, "Ill", missing=999)
    assert batch["Ill"][:, 1] == pytest.approx([0, 0.5, 0.25, 0.25])


@pytest.fixture
def people():
    random = np.random.default_rng(0)
    tall = random.random(400) < 0.5
    rows = {
        "id": np.arange(400),
        "name": [f"person {n}" for n in range(400)],
        "height": (160 + 20 * tall + random.normal(0, 5, 400)).round(1),
        "team": np.where(tall ^ (random.random(400) < 0.1), "ball", "chess"),
        "town": random.choice(["Hill", "Dale"], 400),
    }
    return pd.DataFrame(rows)


@pytest.mark.parametrize(
    ("title", "options"),
    [
        ("", {}),
        ("Survey, 2020\n\n", {}),
        ("Our,survey,of,2020\n", {}),
        ("Our survey\n", {"sep": ";", "decimal": ","}),
        ("", {"sep": "\t"}),
    ],
)
def test_a_raw_file_gives_the_frames_network(people, tmp_path, title, options):
    (path := tmp_path / "people.csv").write_text(title + people.to_csv(index=False, **options))
    with pytest.warns(UserWarning, match="'id', since it numbers the rows; 'name'"):
        of_file, of_frame = pgm.learn_network(path), pgm.learn_network(people)
    assert of_file.factors == of_frame.factors
    assert set(map(frozenset, of_file.graph.edges)) == {frozenset(["height", "team"])}


def test_the_commands(people, tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    people.to_csv("people.csv", index=False)
    learn = "learn people.csv -o net.json --ignore id --ignore name --bootstrap 2 --picture net.svg"
    assert not main([*learn.split(), "--bins", "height=-inf,170,inf", "--require", "town->team"])
    assert "town -> team  (in 100% of resamples" in capsys.readouterr().out
    assert not main(["info", "net.json"])
    assert "height: (-inf, 170) | [170, inf)" in capsys.readouterr().out
    assert not main(["query", "net.json", "team", "--given", "height=181.5"])
    assert not main(["fit", "net.json", "people.csv", "-o", "new.json", "--fixed", "town"])
    assert pgm.load("new.json").table("town") == pgm.load("net.json").table("town")


@pytest.mark.parametrize("structure", ["naive", "tree", "learnt"])
def test_a_classifier_of_mixed_columns_with_gaps(people, structure):
    x = people[["height", "town"]].mask(np.random.default_rng(0).random((400, 2)) < 0.05)
    fitted = pgm.Classifier(structure).fit(x, people["team"])
    assert fitted.score(x, people["team"]) > 0.8
    with pytest.warns(UserWarning, match="never saw 'Moor'"):
        chances = fitted.predict_proba(pd.DataFrame({"height": [150.0], "town": ["Moor"]}))
    asked = pgm.VariableElimination(fitted.network_).marginal("team", {"height": 150})
    assert chances[0] == pytest.approx(asked.values)
    with pytest.raises(pgm.InvalidQuestion, match="both the class and a column"):
        fitted.fit(people, people["team"])


@pytest.mark.filterwarnings("ignore")
def test_the_classifier_passes_scikit_learns_checks():
    from sklearn.utils.estimator_checks import check_estimator

    results = check_estimator(pgm.Classifier(effort=0), on_fail=None)
    assert len(results) > 40
    assert not {e["check_name"]: e["exception"] for e in results if e["status"] == "failed"}


def test_many_rows_start_from_a_sample(monkeypatch):
    monkeypatch.setattr("pgm.learn.structure.learning._ROWS_SAMPLED", 500)
    rows = drawn(true := random_net(4, 12), 3000)
    net = pgm.learn_network(rows, required=[("v0", "v1")][: true.graph.has_edge("v0", "v1")])
    assert net.report.score == pytest.approx(pgm.structure_score(net, rows))
    assert net.report.score >= pgm.structure_score(true, rows) - 1e-3
