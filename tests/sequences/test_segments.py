"""Chains of segments, and HMMs with durations, against enumeration."""

from collections import Counter
from itertools import pairwise, product

import numpy as np
import pytest
from pytest import approx
from scipy.special import logsumexp

import pgm


def segmentations(start, stop, longest, k):
    if start == stop:
        yield ()
    for end, label in product(range(start + 1, min(start + longest, stop) + 1), range(k)):
        yield from (((label, start, end), *rest) for rest in segmentations(end, stop, longest, k))


def scored(length, longest, of_segment, steps, start, stop):
    return {
        each: start[each[0][0]]
        + sum(of_segment(*segment) for segment in each)
        + sum(steps[a[0], b[0]] for a, b in pairwise(each))
        + stop[each[-1][0]]
        for each in segmentations(0, length, longest, len(start))
    }


def check(chain, paths, length, longest, k):
    log_z, uses, pairs = (
        logsumexp(list(paths.values())),
        np.zeros((length, longest, k)),
        np.zeros((k, k)),
    )
    covered = np.zeros((length, k))
    for path, score in paths.items():
        for before, (label, start, stop) in zip([None, *path], path, strict=False):
            uses[start, stop - start - 1, label] += (chance := np.exp(score - log_z))
            covered[start:stop, label] += chance
            if before:
                pairs[before[0], label] += chance
    assert chain.log_partition() == approx(log_z, rel=1e-12)
    for ours, expected in [
        (chain.segment_marginals(), uses),
        (chain.marginals(), covered),
        (chain.transition_counts(), pairs),
    ]:
        assert ours == approx(expected, rel=1e-9, abs=1e-300)
    best, top = chain.argmax(), max(paths.values())
    assert best.log_score == approx(top) == paths[tuple(best.segments)]
    assert chain.log_score(best.segments) == approx(top)
    drawn = Counter(map(tuple, chain.sample_segments(300, seed=0)))
    assert all(paths[each] > -np.inf for each in drawn)
    assert drawn[tuple(best.segments)] / 300 == approx(np.exp(top - log_z), abs=0.1)


@pytest.mark.parametrize("scale", [1, 500])
@pytest.mark.parametrize(("length", "longest", "k"), [(1, 1, 1), (6, 3, 2), (4, 7, 3), (3, 2, 10)])
def test_every_question(length, longest, k, scale, each_speed):
    random = np.random.default_rng(length)
    scores, steps = random.normal(0, scale, (length, longest, k)), random.normal(0, scale, (k, k))
    scores[:, 1:][random.random(scores[:, 1:].shape) < 0.3] = steps[0, 1:2] = -np.inf
    start, stop = random.normal(0, 1, (2, k))
    paths = scored(length, longest, lambda k, a, b: scores[a, b - a - 1, k], steps, start, stop)
    check(pgm.SegmentChain(scores, steps, start, stop), paths, length, longest, k)


def test_segments_of_length_one_are_the_plain_chain_in_any_batch(tune):
    tune(work_per_piece=500)
    random, lengths = np.random.default_rng(0), [0, 40, 1, 3, 0, 56]
    unary, others = (
        random.normal(0, 3, (100, 9)),
        (random.normal(0, 1, (9, 9)), *random.normal(0, 1, (2, 9))),
    )
    unary[42] = -np.inf
    plain, ours = (
        pgm.Chain(unary, *others, lengths),
        pgm.SegmentChain(unary[:, None], *others, lengths),
    )
    assert ours.log_partition() == approx(plain.log_partition())
    assert ours.marginals() == approx(plain.marginals(), nan_ok=True)
    assert ours.argmax().assignment.tolist() == plain.argmax().assignment.tolist()
    assert ours.argmax().impossible == [3]


def test_a_huge_penalty_that_every_path_pays():
    chain = pgm.SegmentChain(
        [[[0, -np.inf]], [[-np.inf, 0]]], [[0, -1e30], [0, 0]], labels=list("ab")
    )
    assert chain.transition_counts().tolist() == [[0, 1], [0, 0]]
    assert chain.sample(2, seed=0).tolist() == [["a", "b"]] * 2


def test_bad_chains():
    for arguments in [
        (np.zeros((3, 2)), None),
        (np.zeros((3, 2, 2)), np.zeros((3, 3))),
        (np.full((1, 1, 1), np.nan), None),
    ]:
        with pytest.raises(pgm.InvalidModel):
            pgm.SegmentChain(*arguments)
    with pytest.raises(pgm.ImpossibleEvidence):
        pgm.SegmentChain([[[-np.inf], [0]]] * 3, None).marginals()
    with pytest.raises(pgm.InvalidQuestion, match="must start at 1"):
        pgm.SegmentChain(np.zeros((3, 2, 2)), None).log_score([(0, 0, 1), (1, 2, 3)])
    with pytest.raises(pgm.TooLarge):
        pgm.SegmentChain(np.zeros((1000, 9, 9)), None, max_memory="100kB").argmax()


def lasting(has_stop, seed=0):
    random = np.random.default_rng(seed)
    moves, durations = random.dirichlet([2] * (2 + has_stop), 2), random.dirichlet([2] * 3, 2)
    stop = moves[:, 2] if has_stop else None
    return pgm.HMM([0.3, 0.7], moves[:, :2], [[0.8, 0.2], [0.3, 0.7]], stop, durations=durations)


@pytest.mark.parametrize("has_stop", [False, True])
def test_an_hmm_with_durations(has_stop):
    hmm, x = lasting(has_stop), [0, 0, 1, 0, 1]

    def of_segment(k, a, b):
        is_cut_off = b == len(x) and not has_stop
        lasts = hmm.durations[k, b - a - 1 : None if is_cut_off else b - a].sum()
        return np.log(lasts * hmm.emissions[k, x[a:b]].prod())

    stop = np.log(hmm.stop) if has_stop else np.zeros(2)
    check(
        hmm.chain(x),
        scored(5, 3, of_segment, np.log(hmm.transitions), np.log(hmm.start), stop),
        5,
        3,
        2,
    )
    assert np.array([hmm.tracker().extend(x[: t + 1])[-1] for t in range(5)]) == approx(
        hmm.filter(x)
    )
    if not has_stop:
        assert hmm.filter(x)[-1] == approx(hmm.marginals(x)[-1])
        assert sum(
            np.exp(hmm.log_likelihood(each)) for each in product([0, 1], repeat=4)
        ) == approx(1)
        assert hmm.next_symbol(x)[1] == approx(
            np.exp(hmm.log_likelihood([*x, 1]) - hmm.log_likelihood(x))
        )


@pytest.mark.parametrize("has_stop", [False, True])
def test_fitting_durations_never_falls(has_stop, tmp_path):
    pieces = [lasting(has_stop).sample(None if has_stop else 4, seed)[0] for seed in range(60)]
    x, lengths = np.concatenate(pieces), list(map(len, pieces))
    fitted = pgm.fit(
        lasting(has_stop, 1), x, lengths, pseudocount=0.1, max_iterations=30, tolerance=None
    )
    assert np.diff(fitted.report.history).min() > -1e-9
    pgm.save(fitted, tmp_path / "m.pgm")
    assert pgm.load(tmp_path / "m.pgm").log_likelihood(x) == approx(fitted.log_likelihood(x))


def test_durations_are_found_from_nothing():
    durations = [[0, 0, 0.2, 0.8, 0], [0.5, 0, 0, 0, 0.5]]
    x, _ = pgm.HMM(
        [1, 0], [[0, 1], [1, 0]], pgm.Gaussian([0, 3], [1, 1]), durations=durations
    ).sample(3000, 0)
    fitted = pgm.fit(2, x, max_duration=5, n_starts=2)
    assert fitted.durations[fitted.emissions.means.argsort()] == approx(
        np.array(durations), abs=0.06
    )
