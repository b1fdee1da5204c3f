import math
import tracemalloc

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM, GaussianHMM
from pytest import approx
from scipy.stats import multivariate_normal

import pgm

STOPPING = pgm.HMM([0.6, 0.4], [[0.5, 0.3], [0.2, 0.7]], [[0.9, 0.1], [0.3, 0.7]], stop=[0.2, 0.1])
LENGTHS = [40, 1, 159, 100]


def random_hmm(kind, k=3, seed=0):
    random = np.random.default_rng(seed)
    means, roots = random.normal(0, 2, (k, 2)), random.normal(size=(k, 2, 4))
    emissions = {
        "table": random.dirichlet(np.ones(4), k),
        "diag": pgm.Gaussian(means, random.uniform(0.5, 2, (k, 2))),
        "full": pgm.Gaussian(means, roots @ roots.mT),
    }
    return pgm.HMM(random.dirichlet(np.ones(k)), random.dirichlet(np.ones(k), k), emissions[kind])


def test_a_worked_example_with_stopping():
    x = [0, 1, 0]
    assert math.exp(STOPPING.log_likelihood(x)) == approx(0.012726)
    best = STOPPING.argmax(x)
    assert (best.assignment.tolist(), math.exp(best.log_score)) == ([0, 1, 0], approx(0.0040824))
    assert STOPPING.marginals(x)[:, 0] == approx([0.717963, 0.228713, 0.695050], abs=1e-6)


def test_a_missing_symbol_is_summed_over():
    expected = np.logaddexp(*(STOPPING.log_likelihood([0, middle, 1]) for middle in (0, 1)))
    for x in ([0, None, 1], np.array([0, np.nan, 1]), np.ma.masked_equal([0, 7, 1], 7)):
        assert STOPPING.log_likelihood(x) == approx(expected)


def test_symbols_and_states_are_labels():
    hmm = pgm.HMM([1, 0], [[0, 1], [1, 0]], np.eye(2), states=["hot", "cold"], symbols=[1, 0])
    assert hmm.argmax(np.array([1, 0, 1])).assignment.tolist() == ["hot", "cold", "hot"]
    assert [each.tolist() for each in hmm.sample(2)] == [[1, 0], ["hot", "cold"]]
    with pytest.raises(pgm.ImpossibleEvidence, match="position 1"):
        hmm.marginals([1, 1, 0])


@pytest.mark.parametrize("kind", ["table", "diag", "full"])
@pytest.mark.parametrize("k", [3, 11])
def test_agreement_with_hmmlearn(kind, k):
    hmm = random_hmm(kind, k)
    x = random_hmm(kind, k, seed=1).sample(sum(LENGTHS), seed=0)[0]
    options = {"init_params": "", "n_iter": 2, "tol": -np.inf}
    if kind == "table":
        peer = CategoricalHMM(k, **options)
        peer.emissionprob_ = hmm.emissions.copy()
    else:
        peer = GaussianHMM(k, kind, covars_prior=0, **options)
        peer.means_, peer.covars_ = hmm.emissions.means, hmm.emissions.variances
    peer.startprob_, peer.transmat_, column = (
        hmm.start.copy(),
        hmm.transitions.copy(),
        x.reshape(len(x), -1),
    )

    assert hmm.log_likelihood(x, LENGTHS).sum() == approx(peer.score(column, LENGTHS))
    assert hmm.marginals(column, LENGTHS) == approx(peer.predict_proba(column, LENGTHS))
    best, theirs = hmm.argmax(x, LENGTHS), peer.predict(column, LENGTHS)
    assert best.log_score == approx(hmm.chain(x, LENGTHS).log_score(theirs), abs=1e-10)
    # With symbols, paths can tie.
    assert kind == "table" or best.assignment.tolist() == theirs.tolist()
    fitted = pgm.fit(hmm, x, LENGTHS, max_iterations=2, tolerance=None)
    peer.fit(column, LENGTHS)
    assert fitted.report.history == approx(list(peer.monitor_.history))
    assert fitted.start == approx(peer.startprob_)
    assert fitted.transitions == approx(peer.transmat_)
    if kind == "table":
        assert fitted.emissions == approx(peer.emissionprob_)
    else:
        assert fitted.emissions.means == approx(peer.means_)
        assert fitted.emissions.variances == approx(peer._covars_)


@pytest.mark.parametrize("kind", ["diag", "full"])
def test_missing_coordinates_and_a_users_own_likelihoods(kind):
    hmm = random_hmm(kind)
    spreads = [each if kind == "full" else np.diag(each) for each in hmm.emissions.variances]

    def own(points):
        return [
            [
                multivariate_normal(mean[known], spread[known][:, known]).logpdf(point[known])
                for mean, spread in zip(hmm.emissions.means, spreads, strict=True)
            ]
            for point, known in zip(np.array(points), ~np.isnan(points), strict=True)
        ]

    x = [[0.5, np.nan], None, [1.0, -2.0], [np.nan, 3.0]]
    assert hmm.log_likelihood(x) == approx(
        pgm.HMM(hmm.start, hmm.transitions, own).log_likelihood(x)
    )


@pytest.mark.parametrize(
    "hmm",
    [
        STOPPING,
        random_hmm("table"),
        pgm.HMM([1, 0], STOPPING.transitions, pgm.Gaussian([0, 9], [1, 1]), STOPPING.stop),
    ],
)
def test_the_unrolled_dgm_agrees(hmm):
    x = [1, None, 0, None]
    ve, evidence = pgm.VariableElimination(hmm.to_dgm(4)), hmm.evidence(x)
    assert ve.log_partition(**evidence) == approx(hmm.log_likelihood(x))
    assert ve.marginal(("state", 3), **evidence).values[: len(hmm.states)] == approx(
        hmm.marginals(x)[3]
    )


def test_filtering_and_prediction():
    x, tracker = [0, 1, None, 1, 1], STOPPING.tracker()
    expected, belief = [], STOPPING.start
    for symbol in x:
        expected.append(belief * (1 if symbol is None else STOPPING.emissions[:, symbol]))
        belief = expected[-1] @ STOPPING.transitions
    total, expected = expected[-1].sum(), np.array([row / row.sum() for row in expected])
    assert STOPPING.filter(x) == approx(expected)
    assert np.array([tracker.update(symbol) for symbol in x]) == approx(expected)
    assert tracker.log_likelihood == approx(math.log(total))
    assert STOPPING.next_symbol(x) == approx(belief @ STOPPING.emissions / total)
    assert STOPPING.next_symbol() == approx([0.66, 0.34])


def test_a_tracker_keeps_a_state_too_unlikely_for_a_float():
    tracker = pgm.HMM([0.5, 0.5], np.eye(2), [[1, 0, 0], [1e-200, 1, 0]]).tracker()
    for _ in range(4):
        tracker.update(0)
    with pytest.raises(pgm.ImpossibleEvidence, match="position 4"):
        tracker.update(2)
    assert tracker.update(1).tolist() == [0, 1]


def test_counting_recovers_a_model_from_its_own_samples():
    random = np.random.default_rng(0)
    samples = [STOPPING.sample(seed=random) for _ in range(2000)]
    x, labels = map(np.concatenate, zip(*samples, strict=True))
    blank = pgm.HMM([1, 0], np.eye(2) / 2, np.eye(2), stop=[0.5, 0.5])
    fitted = pgm.fit(blank, x, [len(each) for each, _ in samples], labels=labels)
    for table in ("start", "transitions", "emissions", "stop"):
        assert getattr(fitted, table) == approx(getattr(STOPPING, table), abs=0.03)


def test_counts_with_a_pseudocount():
    fitted = pgm.fit(
        ["N", "V"], ["a", "b", "a", None], [2, 2], labels=["N", "V", "N", "N"], pseudocount=1
    )
    assert fitted.start == approx([3 / 4, 1 / 4])
    assert fitted.transitions == approx(np.full((2, 2), 0.5))
    assert fitted.emissions == approx(np.array([[3 / 4, 1 / 4], [1 / 3, 2 / 3]]))


@pytest.mark.parametrize("kind", ["table", "diag", "full"])
def test_the_objective_never_falls_with_gaps_and_some_labels(kind):
    x, states = random_hmm(kind, seed=1).sample(300, seed=0)
    x = np.where(np.random.default_rng(0).random(x.shape) < 0.2, np.nan, x)
    labels = [state if t % 7 == 0 else None for t, state in enumerate(states)]
    fitted = pgm.fit(
        random_hmm(kind),
        x,
        LENGTHS,
        labels=labels,
        pseudocount=0.5,
        max_iterations=30,
        tolerance=None,
    )
    assert np.diff(fitted.report.history).min() > -1e-9
    assert fitted.report.history[-1] > fitted.report.history[0] + 10


@pytest.mark.parametrize(
    "emissions", [[[0.8, 0.15, 0.05], [0.1, 0.2, 0.7]], pgm.Gaussian([1e6, 1e6 + 2], [1, 0.5])]
)
def test_data_and_a_number_of_states_are_enough(emissions):
    truth = pgm.HMM([0.5, 0.5], [[0.95, 0.05], [0.1, 0.9]], emissions)
    x, _ = truth.sample(4000, seed=0)
    fitted = pgm.fit(2, x)
    assert fitted.report.converged
    assert fitted.log_likelihood(x) >= truth.log_likelihood(x)
    assert sorted(fitted.transitions.diagonal()) == approx([0.9, 0.95], abs=0.03)


@pytest.mark.parametrize("x", ["aba", [0.5, 2.0, 0.5], np.ones((3, 2))])
def test_five_states_from_three_observations(x):
    fitted = pgm.fit(5, x)
    assert fitted.transitions.sum(axis=1) == approx(1)
    assert math.isfinite(fitted.log_likelihood(x))


def test_stopping_early_is_never_silent():
    with pytest.warns(UserWarning, match="before it converged"):
        assert not pgm.fit(STOPPING, [0, 1, 1, 0, 1] * 9, max_iterations=2).report.converged
    assert STOPPING.report is None


@pytest.mark.parametrize("is_gaussian", [False, True])
def test_ten_million_steps(is_gaussian):
    n, k = 10_000_000, 12
    emissions = (
        pgm.Gaussian(np.zeros(k), np.ones(k)) if is_gaussian else np.tile([0.25, 0.75], (k, 1))
    )
    hmm, x = pgm.HMM(np.eye(k)[0], random_hmm("table", k).transitions, emissions), np.arange(n) % 2
    hmm.log_likelihood(x[:99])
    tracemalloc.start()
    found = hmm.log_likelihood(x)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == approx(
        n / 2 * (-math.log(2 * math.pi) - 0.5 if is_gaussian else math.log(3 / 16)), rel=1e-11
    )
    assert peak < 12 * n


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pgm.HMM([0.5, 0.5], [[0.9, 0.2], [0.1, 0.8]], np.eye(2)), "transpose"),
        (lambda: pgm.HMM([0.5, 0.5], np.eye(2), np.full((3, 2), 1 / 3)), "transpose"),
        (lambda: pgm.HMM([0.5, 0.5], np.eye(2), np.eye(2), stop=[0.5, 0.5]), "with stop.* 1.5"),
        (lambda: pgm.HMM([0.5, 0.5], np.eye(2), pgm.Gaussian([0], [1])), "2 states but 1 means"),
        (
            lambda: pgm.HMM([1], [[1]], lambda x: np.zeros(len(x))).marginals([1]),
            "returned the shape",
        ),
        (lambda: pgm.Gaussian([0, 1], [1, 0]), "state 1 must be finite and positive"),
        (lambda: pgm.Gaussian([[0, 1]], [[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: STOPPING.marginals(np.array([0, -1])), "position 1 .* no state -1"),
        (lambda: STOPPING.marginals([[0, 1], [1]]), "lengths="),
        (lambda: random_hmm("diag").marginals([1.0, 2.0]), "1 coordinates"),
        (lambda: random_hmm("table").sample(), "needs a length"),
        (lambda: pgm.fit(2, []), "no observations"),
        (lambda: pgm.fit(2, 5), "must be a sequence"),
        (lambda: pgm.fit(STOPPING, [0], pseudocount=-1), "not negative"),
        (
            lambda: pgm.fit(pgm.HMM([1], [[1]], [[1, 0]]), [0, 0, 1], [1, 2]),
            "sequence 1 .* position 1",
        ),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(pgm.PGMError, match=message):
        mistake()
