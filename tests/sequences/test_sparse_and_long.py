"""Sparse transitions, probabilities far apart, and chains that are answered in blocks."""

import pickle
import tracemalloc
from collections import Counter

import numpy as np
import pytest
import scipy.sparse
from pytest import approx
from scipy.special import logsumexp

import pgm


def banded(k, random, offsets=(0, 1, 2)):
    table = sum(np.eye(k, k, each) for each in offsets) * random.uniform(0.2, 1, (k, k))
    return table / table.sum(axis=1, keepdims=True)


def every_path(unary, steps, start, stop):
    paths = {(k,): start[k] + unary[0, k] for k in range(len(start))}
    for row in unary[1:]:
        paths = {
            (*path, k): score + steps[path[-1], k] + row[k]
            for path, score in paths.items()
            for k in np.flatnonzero(steps[path[-1]] > -np.inf).tolist()
        }
    return {path: score + stop[path[-1]] for path, score in paths.items()}


@pytest.mark.parametrize("scale", [1, 400])
@pytest.mark.parametrize("in_blocks", [False, True])
@pytest.mark.parametrize("seed", range(4))
def test_a_sparse_chain_against_enumeration(seed, in_blocks, scale, tune, each_speed):
    random, k, length = np.random.default_rng(seed), 11, 6
    tune(work_per_piece=10 ** (2 + 5 * (seed % 2)))
    if in_blocks:
        tune(chain_bytes_in_one_piece=0, chain_entries_per_block=1)
    steps = np.where(random.random((k, k)) < 0.2, random.normal(0, scale, (k, k)), -np.inf)
    unary, start, stop = random.normal(0, scale, (length, k)), *random.normal(0, 1, (2, k))
    chain, paths = pgm.Chain(unary, steps, start, stop), every_path(unary, steps, start, stop)
    assert chain._arranged.edges is not None
    log_z, pairs = logsumexp(list(paths.values())), np.zeros((length - 1, k, k))
    for path, score in paths.items():
        pairs[range(length - 1), path[:-1], path[1:]] += np.exp(score - log_z)
    assert chain.log_partition() == approx(log_z)
    assert chain.marginals() == approx(np.vstack([pairs.sum(axis=2), pairs[-1].sum(axis=0)]))
    assert chain.pair_marginals() == approx(pairs)
    assert chain.transition_counts() == approx(pairs.sum(axis=0))
    assert chain.entropy() == approx(
        sum((log_z - s) * np.exp(s - log_z) for s in paths.values()), abs=1e-9
    )
    ranked = sorted(paths, key=paths.get, reverse=True)
    assert tuple(chain.argmax().assignment) == ranked[0]
    assert chain.argmax().log_score == approx(paths[ranked[0]]) == chain.log_score(ranked[0])
    assert [tuple(each.assignment) for each in chain.top_k(20)] == ranked[:20]
    drawn = Counter(map(tuple, chain.sample(400, seed=0).tolist()))
    assert drawn.keys() <= paths.keys()
    assert drawn[ranked[0]] / 400 == approx(np.exp(paths[ranked[0]] - log_z), abs=0.08)


@pytest.mark.parametrize("k", [2, 5, 12, 40])
def test_left_to_right_models_against_plain_logs(k):
    random = np.random.default_rng(k)
    table, means = banded(k, random), 3.0 * np.arange(k)
    hmm = pgm.HMM(np.eye(k)[0], table, pgm.Gaussian(means, np.ones(k)))
    x = np.concatenate([random.normal(means[-1], 1, 100), random.normal(0, 1, 300)])
    unary = hmm.emissions.log_likelihoods(x)
    with np.errstate(divide="ignore"):
        steps, ahead, behind = np.log(table), [np.log(hmm.start) + unary[0]], [np.zeros(k)]
    for row, later in zip(unary[1:], unary[:0:-1], strict=True):
        ahead.append(logsumexp(ahead[-1][:, None] + steps, axis=0) + row)
        behind.insert(0, logsumexp(steps + later + behind[0], axis=1))
    ahead, behind, log_z = np.array(ahead), np.array(behind), logsumexp(ahead[-1])
    pairs = np.exp(ahead[:-1, :, None] + steps + (unary + behind)[1:, None] - log_z)
    assert hmm.log_likelihood(x) == approx(log_z, rel=1e-12)
    assert hmm.marginals(x) == approx(np.exp(ahead + behind - log_z), rel=1e-7, abs=1e-250)
    assert hmm.chain(x).transition_counts() == approx(pairs.sum(axis=0), rel=1e-7, abs=1e-250)


@pytest.mark.parametrize("kind", ["table", "gaussian", "sparse"])
def test_blocks_change_no_answer(kind, tune):
    random, k = np.random.default_rng(0), 12 if kind == "sparse" else 3
    emissions = (
        pgm.Gaussian(range(k), np.ones(k)) if kind == "gaussian" else random.dirichlet([1] * 4, k)
    )
    hmm = pgm.HMM(
        np.full(k, 1 / k),
        0.9 * banded(k, random, (-1, 0, 1)),
        emissions,
        [0.1] * k,
        range(5, 5 + k),
    )
    x, lengths = hmm.sample(200, seed=0)[0], [0, 90, 3, 4, 0, 1, 81, 21, 0]

    def answers():
        best, fitted = (
            hmm.argmax(x, lengths),
            pgm.fit(hmm, x, lengths, max_iterations=2, tolerance=None),
        )
        rescored = hmm.chain(x, lengths).log_score(best.assignment)
        blocks = np.vstack([block for _, block in hmm.marginal_blocks(x, lengths)])
        of_fit = [
            fitted.start,
            fitted.stop,
            fitted.transitions,
            fitted.report.history,
            fitted.marginals(x),
        ]
        return [best.log_score, rescored, hmm.marginals(x, lengths), blocks, *map(np.array, of_fit)]

    whole = answers()
    tune(chain_bytes_in_one_piece=0, chain_entries_per_block=10 * (k + 1))
    assert len(list(hmm.marginal_blocks(x, lengths))) > 20
    for ours, expected in zip(answers(), whole, strict=True):
        assert ours == approx(expected)


def test_an_impossible_sequence_in_blocks(tune):
    tune(chain_bytes_in_one_piece=0, chain_entries_per_block=12)
    hmm, x = pgm.HMM([1, 0], np.eye(2), np.eye(2)), [0] * 9 + [1] + [0] * 9
    for question in (hmm.argmax, hmm.marginals, lambda x: pgm.fit(hmm, x)):
        with pytest.raises(pgm.ImpossibleEvidence, match="position 9"):
            question(x)
    assert np.isnan(hmm.marginals(x, [14, 5])).all(axis=1).tolist() == [True] * 14 + [False] * 5


def test_a_long_sequence_stays_within_max_memory():
    table = [[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]] * 4
    hmm = pgm.HMM(
        [1 / 8] * 8,
        np.eye(8) * 0.92 + 0.01,
        table,
        symbols=list("ACGT"),
        missing="N",
        max_memory="60MB",
    )
    x = ("AT" * 500 + "N" + "CG" * 500) * 2200
    pgm.fit(hmm, x[:9999], max_iterations=1, tolerance=None), hmm.argmax(x[:9999])
    tracemalloc.start()
    fitted, best = pgm.fit(hmm, x, max_iterations=1, tolerance=None), hmm.argmax(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 60e6 + best.assignment.nbytes
    assert fitted.report.history[0] == approx(hmm.log_likelihood(x))
    assert [(each.label % 2, each.stop - each.start >= 1000) for each in best.segments] == [
        (0, True),
        (1, True),
    ] * 2200
    with pytest.raises(pgm.UnknownName, match="position 8000 .* 'x'"):
        hmm.log_likelihood(x[:8000] + "x")


def test_scipys_arrays_stay_sparse(tmp_path):
    k = 30_000
    table = scipy.sparse.diags_array([[0.5] * (k - 1) + [1.0], [0.5] * (k - 1)], offsets=[0, 1])
    hmm = pgm.HMM(np.eye(1, k)[0], table, pgm.Poisson(1.0 + np.arange(k) % 7))
    x, path = hmm.sample(30, seed=0)
    assert set(np.diff(path)) == {0, 1}
    fitted = pgm.fit(hmm, x, max_iterations=3, tolerance=None)
    assert fitted.transitions.nnz <= 2 * k
    assert np.diff(fitted.report.history).min() > 0
    for name in ("m.json", "m.pgm"):
        pgm.save(fitted, tmp_path / name)
        again = pickle.loads(pickle.dumps(pgm.load(tmp_path / name)))
        assert again.argmax(x).log_score == approx(fitted.argmax(x).log_score)
    assert fitted.tracker().extend(x) == approx(fitted.filter(x))


def test_bad_sparse_transitions():
    for table, message in [
        ([[1, 0], [-1, 2]], "-1.0 from 1 to 0"),
        ([[1, 0], [0, 0]], "state=1 sums to 0"),
        ([[1]], "shape"),
    ]:
        with pytest.raises(pgm.InvalidModel, match=message):
            pgm.HMM([1, 0], scipy.sparse.csr_array(np.array(table, float)), np.eye(2))
    with pytest.raises(pgm.InvalidModel, match="-inf"):
        pgm.Chain(np.zeros((2, 2)), scipy.sparse.eye_array(2))


def test_segments_end_with_their_sequences():
    best = pgm.Chain(
        np.log([[9, 1], [9, 1], [9, 1], [1, 9]]), None, lengths=[2, 0, 2], labels=list("ab")
    ).argmax()
    assert best.segments == [("a", 0, 2), ("a", 2, 3), ("b", 3, 4)]
    assert pickle.loads(pickle.dumps(best)).segments == best.segments


@pytest.mark.parametrize(
    ("lowest", "scale", "has_background"),
    [(-5, 3, True), (-5, 600, True), (-40, 30, False), (-np.inf, 30, False)],
)
def test_a_table_that_is_mostly_one_number(lowest, scale, has_background, tune):
    """An entry far below the rest would be lost in subtraction, so that table is used in full."""
    random, k = np.random.default_rng(0), 70
    steps = 1.5 + np.where(random.random((k, k)) < 0.05, random.uniform(-5, 9, (k, k)), 0.0)
    unary, start = random.normal(0, scale, (9, k)), random.normal(0, scale, k)
    steps[unary[3].argmax(), unary[4].argmax()] = 1.5 + lowest
    ahead, behind = [start + unary[0]], [np.zeros(k)]
    for row, mirrored in zip(unary[1:], unary[:0:-1], strict=True):
        ahead.append(logsumexp(ahead[-1][:, None] + steps, axis=0) + row)
        behind.insert(0, logsumexp(steps + mirrored + behind[0], axis=1))
    log_z, answers = logsumexp(ahead[-1]), []
    for compiles in (True, False):
        tune(compiles=compiles)
        chain = pgm.Chain(unary, steps, start)
        answers.append(chain.marginals())
        assert chain.log_partition() == approx(log_z, rel=1e-13)
        assert answers[-1] == approx(np.exp(np.add(ahead, behind) - log_z), rel=1e-10, abs=1e-200)
    assert np.array_equal(*answers)
    assert bool(len(chain._arranged.meeting()[0].sweep.excess)) == has_background


@pytest.mark.parametrize("durations", [None, [[0.2, 0.8], [0.6, 0.4]]])
def test_filtering_in_blocks(durations, tune):
    emissions = [[0.9, 0.1, 0], [0.3, 0.7, 0]]
    hmm = pgm.HMM([0.6, 0.4], [[0.7, 0.3], [0.2, 0.8]], emissions, durations=durations)
    x, lengths = [0, 1, None, 1, 0, 0, 1, 1, 0, 2, 1, 0, 1, 1], [1, 0, 1, 6, 5, 1]
    whole, several = hmm.filter(x[:9]), hmm.filter(x, lengths)
    tune(chain_entries_per_block=8)
    assert hmm.filter(x[:9]) == approx(whole)
    assert hmm.filter(x, lengths) == approx(several, nan_ok=True)
    tracker = hmm.tracker()
    for ask in (hmm.filter, tracker.extend):
        with pytest.raises(pgm.ImpossibleEvidence, match="position 9"):
            ask(x)
    assert tracker.extend(x[:9]) == approx(whole)
    assert tracker.log_likelihood == approx(hmm.log_likelihood(x[:9]))
