"""The search for an argmax, held to enumeration with its other moves taken away."""

import math
import pickle
import time
from itertools import combinations, count, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm import VariableElimination as VE
from pgm.runtime.progress import Progress
from pgm.tuning import tuned
from pgm.wide.search.branching import Branching
from tests import paths
from tests.data import DATA, best_known, needs_data
from tests.strategies import grid
from tests.wide_models import HARD_SUDOKU, cells_and_edges, sudoku

POOLS = {
    "real": lambda random, shape: random.normal(0, 1, shape),
    "ties": lambda random, shape: -1.0 * random.integers(0, 3, shape),
    "tenths": lambda random, shape: 7.0 + 0.1 * random.integers(-30, 30, shape),
    "zeros": lambda random, shape: np.where(
        random.random(shape) < 0.25, -np.inf, random.random(shape)
    ),
    "hard": lambda random, shape: np.where(random.random(shape) < 0.25, -np.inf, 0.0),
    "penalties": lambda random, shape: random.random(shape) - 1e30 * (random.random(shape) < 0.15),
    "lures": lambda random, shape: random.choice(
        [-np.inf, 0, 0.5, 1.25, 1e18], shape, p=[0.2, 0.3, 0.3, 0.19, 0.01]
    ),
}
WAYS = {
    "branching": paths.BRANCHING,
    "every move": paths.SEARCHED,
    "no engine": paths.SEARCHED | {"eliminates_parts": False},
}


def distance_table(random, size):
    apart = abs(np.subtract.outer(np.arange(size), np.arange(size)))
    kinds = [
        -np.minimum(random.random() * apart, 2 * random.random()),
        -random.random() * apart,
        random.normal() * (apart > 0),
        np.where(apart > 0, 0.0, -np.inf),
        np.where(apart > 0, -np.inf, 0.0),
    ]
    return kinds[random.choice(5, p=[0.4, 0.2, 0.25, 0.1, 0.05])] + random.normal()


def attractive_table(random):
    table = random.normal(size=(2, 2))
    table[1, 1] = table[0, 1] + table[1, 0] - table[0, 0] + random.choice([0.0, 1.0, 2.5])
    table[0, 1] = -np.inf if random.random() < 0.1 else table[0, 1]
    table[0] -= 1e30 * (random.random() < 0.03)
    return table


@st.composite
def dense_models(draw, pools=tuple(POOLS)):
    """Sizes, and (scope, logs) pairs: far more loops than the other tests' models have."""
    random = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind = draw(st.sampled_from([*pools, "distances", "attractive"]))
    if kind == "distances":
        sizes = [int(random.integers(4, 7))] * 6
    else:
        sizes = [2] * 13 if kind == "attractive" else random.choice([2, 2, 3, 4], 10).tolist()
    tables = [((each,), POOLS["real"](random, size)) for each, size in enumerate(sizes)]
    tables = tables if kind in ("real", "distances", "attractive") else []
    for _ in range(random.integers(5, 35)):
        arity = random.choice([1, 2, 2, 2, 3, 4]) if kind in POOLS else 2
        scope = tuple(random.choice(len(sizes), arity, replace=False).tolist())
        if kind in POOLS:
            tables.append((scope, POOLS[kind](random, [sizes[each] for each in scope])))
        else:
            is_distance = kind == "distances"
            table = distance_table(random, sizes[0]) if is_distance else attractive_table(random)
            tables.append((scope, table))
    for each in random.choice(len(sizes), random.integers(3)).tolist():
        tables.append(((each,), np.where(np.arange(sizes[each]) == each % 2, -np.inf, 0.0)))
    return sizes, tables


def built(sizes, tables):
    variables = [pgm.Variable(number, size) for number, size in enumerate(sizes)]
    mrf = pgm.MRF()
    for variable in variables:
        mrf.add_variable(variable)
    for scope, logs in tables:
        mrf.add(pgm.Factor.from_log([variables[each] for each in scope], logs))
    return mrf


def enumerated(sizes, tables):
    """Every assignment's score, as one array."""
    states = np.indices(sizes, sparse=True)
    return sum(
        (logs[tuple(states[each] for each in scope)] for scope, logs in tables), np.zeros(sizes)
    )


def close(expected):
    return approx(expected, rel=1e-11, abs=1e-9)


@pytest.mark.parametrize("way", WAYS)
@settings(max_examples=3 * settings.default.max_examples)
@given(dense_models(), st.sampled_from([1, 1, 2, 7, 60]))
def test_the_k_best_are_those_of_enumeration(way, model, k):
    scores, ve = enumerated(*model), VE(built(*model))
    k = k if scores.max() < 1e17 else 1  # what follows such a score is lost in its rounding
    best = np.sort(scores[scores > -np.inf])[::-1][:k]
    with tuned(**WAYS[way]):
        if not len(best):
            with pytest.raises(pgm.ImpossibleEvidence, match="whatever is observed"):
                ve.top_k(k)
            return
        found = ve.top_k(k)
    keys = [tuple(each.assignment.values()) for each in found]
    assert [each.log_score for each in found] == close(best.tolist())
    assert [scores[key] for key in keys] == close(best.tolist())
    assert len(set(keys)) == len(keys)
    assert {each.gap for each in found} == {0.0}


def test_those_tests_do_branch(tune, monkeypatch):
    tune(**paths.BRANCHING)
    monkeypatch.setattr(Branching, "advance", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        VE(complete(8)).argmax()


@pytest.mark.filterwarnings("ignore:no assignment")
@given(dense_models(), st.sampled_from([1e-9, 1e-3, 3e-3]), st.sampled_from(list(WAYS)))
def test_the_bound_holds_wherever_time_runs_out(model, time_limit, way):
    scores = enumerated(*model)
    if (best := scores.max()) > -np.inf:
        with tuned(**WAYS[way]):
            found = VE(built(*model)).argmax(time_limit=time_limit)
        assert found.log_score == close(scores[tuple(found.assignment.values())])
        assert found.upper_bound >= best or found.upper_bound == close(best)
        assert found.gap == 0.0 or not found.report.proven


def complete(n, size=3, seed=0):
    random, mrf = np.random.default_rng(seed), pgm.MRF()
    pairs = np.array(list(combinations(range(n), 2)))
    mrf.add_factors(pairs, random.normal(size=(len(pairs), size, size)), in_logs=True)
    return mrf


def test_a_search_repeats_at_any_number_of_threads(tune):
    tune(effort_worth_improving=1e6)
    random, mrf = np.random.default_rng(0), pgm.MRF()
    scopes = np.array([random.choice(60, 3, replace=False) for _ in range(330)])
    clauses = -np.eye(8)[random.integers(8, size=len(scopes))].reshape(-1, 2, 2, 2)  # many ties
    mrf.add_factors(scopes, clauses, in_logs=True)
    found = [VE(mrf, n_jobs=n_jobs).argmax() for n_jobs in (1, 2, 2, 3)]
    assert found[0].report.proven
    assert all(each == found[0] for each in found)


@settings(max_examples=25)
@given(dense_models(), st.sampled_from(list(WAYS)), st.sampled_from([1, 3]))
def test_compiled_and_uncompiled_searches_agree_to_the_bit(model, way, k):
    if enumerated(*model).max() > -np.inf:
        with tuned(**WAYS[way]):
            compiled = VE(built(*model)).top_k(k)
            with tuned(compiles=False):
                assert VE(built(*model)).top_k(k) == compiled


def test_a_sudoku_is_solved_or_proved_impossible():
    mrf, clues = sudoku(HARD_SUDOKU)
    only, *others = VE(mrf).top_k(2, given=clues)
    board = np.array([(clues | only.assignment)[cell] for cell in range(81)]).reshape(9, 9)
    boxes = board.reshape(3, 3, 3, 3).swapaxes(1, 2).reshape(9, 9)
    assert not others
    assert (np.sort([*board, *board.T, *boxes]) == np.arange(9)).all()
    assert board[0, 1] != 1
    with pytest.raises(pgm.ImpossibleEvidence, match="cannot hold together"):
        VE(mrf).argmax(given=clues | {1: 1})
    with pytest.raises(pgm.ImpossibleEvidence, match="0=7 and 1=7 cannot hold"):
        VE(mrf).argmax(given=clues | {1: 7})


def test_a_picture_is_cut_as_networkx_cuts_it():
    import networkx as nx

    random, (cells, edges), mrf = np.random.default_rng(0), cells_and_edges(40, 40), pgm.MRF()
    gains, graph = random.integers(-9, 10, len(cells)), nx.DiGraph()
    mrf.add_factors(cells, np.column_stack([0 * gains, gains]), in_logs=True)
    mrf.add_factors(edges, [[0, -4], [-4, 0]], in_logs=True)
    graph.add_edges_from([*edges.tolist(), *edges[:, ::-1].tolist()], capacity=4)
    for cell, gain in enumerate(gains.tolist()):
        graph.add_edge(*(("on", cell) if gain > 0 else (cell, "off")), capacity=abs(gain))
    expected = gains[gains > 0].sum() - nx.minimum_cut_value(graph, "on", "off")
    assert VE(mrf).argmax().log_score == expected
    with tuned(cuts_graphs=False):
        assert VE(mrf).argmax().log_score == expected


def test_a_refusal_names_the_time_limit_which_then_gives_an_answer(tune):
    tune(most_search_effort=5e7)
    ve = VE(complete(60))
    with pytest.raises(pgm.TooLarge, match=r"search reached a log score of \d.*time_limit="):
        ve.argmax()
    found = ve.argmax(time_limit=0.3)
    assert found.gap > 0.0
    assert repr(found.report) == "<the best found, and not proven>"
    assert found.log_score == approx(ve.log_partition(given=found.assignment))
    copy = pickle.loads(pickle.dumps(found))
    assert (copy, copy.gap, copy.report) == (found, found.gap, found.report)
    with pytest.raises(pgm.TooLarge):
        _ = copy.log_probability


@pytest.mark.parametrize("names", [None, range(30)])
def test_evidence_against_its_own_likelihood_is_impossible_in_a_wide_model(names):
    seen = {"given": {59: 0}, "likelihood": {59: [0, 1, 1]}}
    with pytest.raises(pgm.ImpossibleEvidence, match="59=0 with its likelihood"):
        VE(complete(60)).argmax(names and list(names), **seen, time_limit=1)


def test_a_search_that_fails_leaves_the_model_to_a_plan(tune):
    expected = VE(grid(17, 17, strength=3.0), "min_fill").argmax()
    tune(most_search_effort=1e3, narrowness=0.0)
    assert VE(grid(17, 17, strength=3.0)).argmax().assignment == expected.assignment


def test_an_explicit_order_is_followed():
    with pytest.raises(pgm.TooLarge, match=r"^this elimination"):
        VE(sudoku(HARD_SUDOKU)[0], "min_fill").argmax()
    with pytest.raises(pgm.InvalidQuestion, match='needs order="auto"'):
        VE(complete(3), "min_fill").argmax(time_limit=1)


@pytest.mark.parametrize("time_limit", [0, -1, math.nan, math.inf, "10", True])
def test_a_time_limit_is_a_number_of_seconds(time_limit):
    with pytest.raises(pgm.InvalidQuestion, match="time_limit must be"):
        VE(complete(3)).argmax(time_limit=time_limit)


@pytest.fixture
def ctrl_c(monkeypatch):
    """As a search shows its third round."""
    rounds = iter(range(2))

    def tell(_, news):
        assert news.split()[::2] == ["score", "bound"]
        if next(rounds, None) is None:
            raise KeyboardInterrupt

    monkeypatch.setattr(Progress, "tell", tell)


@pytest.mark.parametrize("options", ["", "--time-limit 100"])
def test_ctrl_c_prints_the_best_so_far(run, ctrl_c, options):
    pgm.save(complete(60), "wide.json")
    lines = run(f"query wide.json --argmax {options}", status=130).splitlines()
    assert (len(lines), lines[-1]) == (62, "search: the best found, and not proven")


def test_the_commands_take_a_time_limit(run, capsys):
    import json

    from pgm.cli import main

    pgm.save(complete(60), "wide.uai")
    data = json.loads(run("query wide.uai --argmax --time-limit 0.1 --json"))
    assert data["gap"] == approx(data["upper_bound"] - data["log_score"])
    assert (data["log_probability"], data["report"]["proven"]) == (None, False)
    assert main(["uai", "wide.uai", "--task", "MAP", "--time-limit", "0.1"]) == 0
    out, errors = capsys.readouterr()
    assert (out.split()[:2], len(out.split())) == (["MAP", "60"], 62)
    assert "not proven" in errors
    for misplaced in [
        "query",
        "query --top 2",
        "query --argmax --method loopy-bp",
        "uai --task PR",
    ]:
        assert "--time-limit" in run(f"{misplaced} wide.uai --time-limit 1", status=2)


def test_a_searched_argmax_has_its_probability_where_that_is_cheap(run, tune):
    plain = run("query example:garden --argmax --given Lawn=wet")
    tune(**paths.SEARCHED)
    assert (
        run("query example:garden --argmax --given Lawn=wet")
        == f"{plain}search: proven to be the best\n"
    )


@settings(max_examples=25)
@given(
    dense_models([pool for pool in POOLS if pool != "lures"]),
    st.sets(st.integers(0, 5), min_size=1, max_size=4),
    st.sampled_from([30, 300, 3000]),
)
@pytest.mark.filterwarnings("ignore:no assignment")
def test_marginal_map_within_a_time_limit(model, names, max_work):
    scores, names = enumerated(*model), sorted(names)
    summed = tuple(sorted({*range(scores.ndim)} - {*names}))
    sums = np.logaddexp.reduce(scores, axis=summed)
    if sums.max() > -np.inf:
        found = VE(built(*model), max_work=max_work).argmax(names, time_limit=0.03)
        true_score = sums[tuple(found.assignment.values())]
        assert found.upper_bound >= sums.max() or found.upper_bound == close(sums.max())
        is_lower_bound = found.report is not None and not found.report.score_is_exact
        assert found.log_score == close(true_score) or (
            is_lower_bound and found.log_score < true_score
        )


def test_marginal_map_improves_on_the_best_whole_assignment(monkeypatch):
    ticks = count()  # a clock that no slow machine or compiler can run down
    monkeypatch.setattr(time, "monotonic", lambda: next(ticks) / 2000)
    mrf, names = grid(12, 12), list(product(range(12), range(0, 12, 2)))
    ve = VE(mrf, max_work=1e7)
    with pytest.raises(pgm.TooLarge, match="time_limit="):
        ve.argmax(names)
    found, whole = ve.argmax(names, time_limit=0.5), VE(mrf).argmax().assignment
    assert found.log_score == approx(ve.log_partition(given=found.assignment))
    assert found.log_score > ve.log_partition(given={name: whole[name] for name in names}) + 0.1


@pytest.mark.filterwarnings("ignore:loopy belief", "ignore:no assignment")
@given(dense_models(), st.booleans())
def test_no_flip_improves_an_approximate_argmax(model, is_loopy):
    scores, mrf = enumerated(*model), built(*model)
    engine = pgm.LoopyBP(mrf, max_iterations=1) if is_loopy else pgm.MiniBucket(mrf, max_entries=1)
    if scores.max() > -np.inf:
        found = engine.argmax()
        key = tuple(found.assignment.values())
        assert found.log_score == close(scores[key])
        flips = (scores[(*key[:axis], slice(None), *key[axis + 1 :])] for axis in range(len(key)))
        assert max(each.max() for each in flips) == close(scores[key])


@pytest.mark.parametrize("seed", range(20))
def test_loopy_bp_is_exact_on_a_tree_of_distance_tables(seed):
    random = np.random.default_rng(seed)
    tables = [((each,), random.normal(size=6)) for each in range(6)]
    tables += [((each, each // 2), distance_table(random, 6)) for each in range(1, 6)]
    found = pgm.LoopyBP(built([6] * 6, tables)).argmax()
    assert found.log_score == close(enumerated([6] * 6, tables).max())


def test_no_flip_improves_it_with_a_wide_noisy_gate():
    random, net = np.random.default_rng(1), pgm.DGM()
    for cause in range(8):
        net.add(cause, 2, [0.8, 0.2])
    for effect in "ABCD":
        net.add(
            effect, 2, pgm.NoisyOr(random.uniform(0.1, 0.5, 8), leak=0.01), parents=list(range(8))
        )
    seen, ve = dict.fromkeys("ABCD", 1), VE(net)
    found = pgm.LoopyBP(net).argmax(given=seen)
    for name, state in found.assignment.items():
        assert (
            ve.log_partition(given=seen | found.assignment | {name: 1 - state}) <= found.log_score
        )


@pytest.mark.parametrize("one_by_one", [False, True])
def test_a_shared_table_is_stored_once(one_by_one):
    from tests.benchmarks.timing import peak_growth

    (cells, edges), random = cells_and_edges(30, 30), np.random.default_rng(0)
    table = 1.0 + 5.0 * np.eye(64) + 0.1 * random.random((64, 64))

    def solve():
        mrf = pgm.MRF()
        if one_by_one:
            for a, b in edges.tolist():
                mrf.add(pgm.Factor([pgm.Variable(a, 64), pgm.Variable(b, 64)], table))
        else:
            mrf.add_factors(edges, table)
        mrf.add_factors(cells, np.eye(64)[np.zeros(len(cells), int)] + 0.5)
        assert set(VE(pickle.loads(pickle.dumps(mrf))).argmax().assignment.values()) == {0}

    solve()
    assert peak_growth(solve) < len(edges) * table.nbytes / 3


def test_factors_that_share_a_table_are_fitted_and_summed_apart():
    edges, table = cells_and_edges(2, 2)[1], np.array([[2.0, 1.0], [1.0, 3.0]])
    shared, apart = pgm.MRF(), pgm.MRF()
    shared.add_factors(edges, table)
    apart.add_factors(edges, [table] * len(edges))
    rows = dict(enumerate(np.random.default_rng(0).integers(2, size=(4, 200))))
    assert VE(shared).marginals(given={0: 1}) == VE(apart).marginals(given={0: 1})
    assert pgm.fit(shared, rows).factors == pgm.fit(apart, rows).factors


def test_a_file_that_would_repeat_a_shared_table_past_its_limit_is_refused(tmp_path):
    mrf = pgm.MRF()
    mrf.add_factors(cells_and_edges(100, 100)[1], np.ones((300, 300)))
    with pytest.raises(pgm.TooLarge, match="1,782,000,000 entries"):
        pgm.save(mrf, tmp_path / "model.json")


@needs_data
@pytest.mark.parametrize("instance", [name for name, row in best_known().items() if row.is_optimum])
def test_the_known_optima_of_the_competition(instance):
    path = DATA / "uai_argmax" / instance
    found = VE(pgm.load(f"{path}.uai.gz")).argmax(given=pgm.load_evidence(f"{path}.uai.evid"))
    assert (found.log_score, found.gap) == (approx(best_known()[instance].log_score, abs=1e-5), 0.0)
