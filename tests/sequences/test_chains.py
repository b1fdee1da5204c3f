"""Every chain question against enumeration, and against the general engine."""

import math
import pickle
from collections import Counter
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm.tuning import tuned
from tests import naive
from tests.strategies import assert_logs_close

POOLS = [
    [0.0, 1.0, -math.inf],
    [-2.3, -0.7, 0.1, 0.4, 1.9],
    [0, 0.5, -350, -800, 700, -math.inf],
    [0, 1, -200, -2000],
]


@dataclass
class Case:
    unary: np.ndarray
    steps: np.ndarray
    starts: list
    stops: list
    order: int

    def chain(self, **options):
        starts, stops = (
            tables[0] if len(tables) == 1 else tables or None
            for tables in (self.starts, self.stops)
        )
        return pgm.Chain(self.unary, self.steps, starts, stops, markov_order=self.order, **options)

    def score(self, path):
        total = sum(self.unary[t, label] for t, label in enumerate(path))
        for t in range(self.order, len(path)):
            table = self.steps[t - self.order] if self.steps.ndim > self.order + 1 else self.steps
            total += table[path[t - self.order : t + 1]]
        total += sum(table[path[: table.ndim]] for table in self.starts if table.ndim <= len(path))
        return total + sum(
            table[path[-table.ndim :]] for table in self.stops if table.ndim <= len(path)
        )

    def scores(self, is_legal=lambda path: True):
        paths = product(range(self.unary.shape[1]), repeat=len(self.unary))
        return {path: self.score(path) if is_legal(path) else -math.inf for path in paths}


@st.composite
def cases(
    draw, orders=(1, 1, 1, 0, 2, 3), sizes=(2, 3, 1, 5), lengths=(3, 1, 2, 4, 5, 0), pools=POOLS
):
    order, k, length, pool = (
        draw(st.sampled_from(each)) for each in (orders, sizes, lengths, pools)
    )
    length = min(length, 4 if k > 3 else 9)
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    per_step = (max(length - order, 0),) * draw(st.booleans())
    ends = [
        [random.choice(pool, (k,) * n) for n in range(1, max(order, 1) + 1) if draw(st.booleans())]
        for _ in "ab"
    ]
    return Case(
        random.choice(pool, (length, k)),
        random.choice(pool, per_step + (k,) * (order + 1)),
        *ends,
        order,
    )


def log_sum(logs):
    logs = list(logs)
    top = max(logs, default=-math.inf)
    return (
        top + math.log(math.fsum(math.exp(each - top) for each in logs)) if top > -math.inf else top
    )


def assert_probabilities(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-270)


def check_every_question(chain, scores):
    log_z, length, k = log_sum(scores.values()), len(chain), len(chain.labels)
    assert_logs_close(chain.log_partition(), log_z)
    if log_z == -math.inf:
        for question in (
            chain.marginals,
            chain.pair_marginals,
            chain.argmax,
            chain.entropy,
            chain.marginal_decode,
        ):
            with pytest.raises(pgm.ImpossibleEvidence, match="position"):
                question()
        return None
    chances = {path: math.exp(score - log_z) for path, score in scores.items()}
    marginals, pairs = np.zeros((length, k)), np.zeros((max(length - 1, 0), k, k))
    for path, chance in chances.items():
        marginals[range(length), path] += chance
        pairs[range(length - 1), path[:-1], path[1:]] += chance
    assert_probabilities(chain.marginals(), marginals)
    assert_probabilities(chain.pair_marginals(), pairs)
    bests = [
        max(score for path, score in scores.items() if path[t] == y)
        for t in range(length)
        for y in range(k)
    ]
    assert_logs_close(chain.max_marginals(), bests)
    assert chain.entropy() == approx(-sum(p * math.log(p) for p in chances.values() if p), abs=1e-9)

    best = chain.top_k(12)
    ranked = sorted((each for each in scores.values() if each > -math.inf), reverse=True)[:12]
    paths = [tuple(map(chain.labels.index, each.assignment)) for each in best]
    assert len(set(paths)) == len(paths)
    assert_logs_close(
        [[each.log_score for each in best], [scores[path] for path in paths]], [ranked, ranked]
    )
    viterbi = chain.argmax()
    assert_logs_close([viterbi.log_score, chain.log_score(viterbi.assignment)], [ranked[0]] * 2)
    assert_logs_close(
        [best[-1].log_probability, chain.log_probability(best[-1].assignment)],
        [ranked[-1] - log_z] * 2,
    )
    for start, stop in product(range(length), range(1, length + 1)):
        if start < stop:
            expected = sum(
                p for path, p in chances.items() if path[start:stop] == paths[-1][start:stop]
            )
            assert_probabilities(
                chain.span_probability(start, list(best[-1].assignment[start:stop])), expected
            )
    counts = Counter(tuple(map(chain.labels.index, path)) for path in chain.sample(500, seed=0))
    for path, p in chances.items():
        assert abs(counts[path] - 500 * p) <= (
            5 * math.sqrt(500 * p * abs(1 - p)) + 4 if p > 1e-9 else 0.5
        )
    return marginals


@given(cases())
def test_every_question(case):
    chain = case.chain()
    if (marginals := check_every_question(chain, case.scores())) is not None:
        assert marginals[range(len(chain)), chain.marginal_decode()] == approx(
            marginals.max(axis=1)
        )


def is_legal_in(scheme, tags):
    for before, after in pairwise(["O", *tags, "O"]):
        is_open = before[0] in "BI"
        if (after[0] in "IE" and not (is_open and before[1:] == after[1:])) or (
            scheme == "BIOES" and is_open and after[0] not in "IE"
        ):
            return False
    return True


TAGS = {"IOB2": ["I-X", "O", "B-X", "B-Y", "I-Y"], "BIOES": ["E-X", "O", "B-X", "I-X", "S-X"]}


@settings(max_examples=60)
@given(
    cases(sizes=[5], orders=[1, 0, 2]),
    st.sampled_from([None, *TAGS]),
    st.randoms(use_true_random=False),
)
def test_constraints(case, scheme, random):
    tags, length = TAGS[scheme or "IOB2"], len(case.unary)
    pairs = [pair for pair in product(tags, tags) if random.random() < 0.9]
    allowed = [random.choice([None, None, tags[1], tags[:3]]) for _ in range(length)]
    chain = case.chain(labels=tags).constrain(scheme, allowed=allowed).constrain(transitions=pairs)

    def is_legal(path):
        named = [tags[label] for label in path]
        fits = all(
            choice is None or tag in np.ravel(choice)
            for tag, choice in zip(named, allowed, strict=True)
        )
        return (
            fits
            and set(pairwise(named)) <= set(pairs)
            and (not scheme or is_legal_in(scheme, named))
        )

    scores = case.scores(is_legal)
    if (marginals := check_every_question(chain, scores)) is not None:
        decoded = tuple(map(tags.index, chain.marginal_decode()))
        assert is_legal(decoded)
        most = max(marginals[range(length), path].sum() for path in scores if is_legal(path))
        assert marginals[range(length), decoded].sum() == approx(most)


@pytest.mark.parametrize("scheme", TAGS)
def test_an_entity_is_whole(scheme):
    random, tags = np.random.default_rng(0), TAGS[scheme]
    chain = pgm.Chain(
        random.normal(size=(4, 5)), random.normal(size=(5, 5)), labels=tags
    ).constrain(scheme)
    expected = Counter()
    for path in chain.top_k(5**4):
        named = [*path.assignment, "O"]
        for start in (t for t, tag in enumerate(named) if tag in ("B-X", "S-X")):
            stop = next(t for t in range(start + 1, 5) if named[t][0] not in "IE")
            expected[start, stop] += math.exp(path.log_probability)
    assert len(expected) == 10
    assert {span: chain.entity_probability(*span, "X") for span in expected} == approx(expected)


@pytest.mark.parametrize("semiring", [pgm.SUM_PRODUCT, pgm.MAX_PRODUCT])
@given(cases(orders=[1], lengths=[1, 2, 5]))
def test_the_tables_are_the_general_engines_messages(semiring, case):
    chain, length = case.chain(), len(case.unary)
    forward, backward = chain.log_forward(semiring), chain.log_backward(semiring)
    y = [pgm.Variable(t, case.unary.shape[1]) for t in range(length)]
    steps = np.broadcast_to(case.steps, (length - 1, *case.steps.shape[-2:]))
    unary = [pgm.Factor.from_log(y[t], case.unary[t]) for t in range(length)]
    pairs = [pgm.Factor.from_log(y[t : t + 2], steps[t]) for t in range(length - 1)]
    start, stop = (
        [pgm.Factor.from_log(y[t], sum(ends, np.zeros(y[t].size)))]
        for t, ends in [(0, case.starts), (-1, case.stops)]
    )
    for t in range(length):
        from_left = pgm.eliminate(start + unary[:t] + pairs[:t], [t], list(range(t)), semiring)
        from_right = pgm.eliminate(
            stop + unary[t + 1 :] + pairs[t:], [t], list(range(length - 1, t, -1)), semiring
        )
        assert_logs_close(forward[t], (from_left * unary[t]).log_values)
        assert_logs_close(backward[t], from_right.log_values)


@given(cases(lengths=[1, 2, 3, 5]))
def test_the_general_engine_agrees_in_any_order(case):
    chain, length = case.chain(), len(case.unary)
    ve = pgm.VariableElimination(chain.to_mrf(), list(range(length)))
    assert_logs_close(ve.log_partition(), chain.log_partition())
    if chain.log_partition() > -math.inf:
        assert_logs_close(
            chain.log_score(list(ve.argmax().assignment.values())), chain.argmax().log_score
        )
        best = (chain.log_forward(pgm.MAX_PRODUCT) + chain.log_backward(pgm.MAX_PRODUCT)).reshape(
            length, -1, len(chain.labels)
        )
        assert_logs_close(
            best.max(axis=1), [each.log_values for each in ve.max_marginals().values()]
        )


def test_marginals_are_the_gradient_of_log_z():
    random = np.random.default_rng(0)
    tables = [random.normal(size=(6, 3)), random.normal(size=(5, 3, 3))]
    chain = pgm.Chain(*tables)
    for table, gradient in zip(tables, [chain.marginals(), chain.pair_marginals()], strict=True):
        for place in np.ndindex(table.shape):
            ends = []
            for nudge in (1e-5, -2e-5, 1e-5):
                table[place] += nudge
                ends.append(pgm.Chain(*tables).log_partition())
            assert (ends[0] - ends[1]) / 2e-5 == approx(gradient[place], abs=1e-8)


def answers(chain):
    best = chain.argmax()
    tables = [chain.log_forward(), chain.log_backward(), chain.marginals(), chain.pair_marginals()]
    return [
        *tables,
        *map(
            np.atleast_1d,
            [
                chain.log_partition(),
                chain.entropy(),
                best.log_score,
                chain.log_score(best.assignment),
            ],
        ),
    ]


@pytest.mark.parametrize("in_small_pieces", [False, True])
@pytest.mark.parametrize(
    ("order", "k", "per_step"),
    [(1, 2, False), (1, 27, True), (1, 107, False), (2, 6, True), (0, 3, False)],
)
def test_a_batch_is_each_sequence_alone(order, k, per_step, in_small_pieces, tune):
    random, lengths = np.random.default_rng(0), [0, 1, 3, 7, 0, 2, 12, 0]
    unary = [random.normal(size=(n, k)) * random.choice([1, 400], (n, 1)) for n in lengths]
    shared, ends = random.normal(size=(k,) * (order + 1)), random.normal(size=(2, k))
    steps = [
        random.normal(size=(max(n - order, 0), *shared.shape)) if per_step else shared
        for n in lengths
    ]
    alone = [
        answers(pgm.Chain(*tables, *ends, markov_order=order))
        for tables in zip(unary, steps, strict=True)
    ]
    if in_small_pieces:
        tune(work_per_piece=50, chain_entries_at_once=3 * k, unrolls=False)
        for found, expected in zip(
            answers(pgm.Chain(unary[6], steps[6], *ends, markov_order=order)), alone[6], strict=True
        ):
            assert_logs_close(found, expected)
    tables = (np.concatenate(unary), np.concatenate(steps) if per_step else shared, *ends, lengths)
    together = answers(pgm.Chain(*tables, markov_order=order))
    for found, expected, on_one_thread in zip(
        together,
        zip(*alone, strict=True),
        answers(pgm.Chain(*tables, markov_order=order, n_jobs=1)),
        strict=True,
    ):
        assert_logs_close(found, np.concatenate(expected))
        assert np.array_equal(found, on_one_thread)


@pytest.mark.parametrize("k", [9, 27, 107])
def test_many_labels_agree_with_the_general_engine(k):
    random = np.random.default_rng(k)
    chain = pgm.Chain(random.normal(size=(5, k)), random.normal(size=(k, k)))
    ve = pgm.VariableElimination(chain.to_mrf())
    assert chain.pair_marginals()[1] == approx(ve.marginal([1, 2]).values)
    assert chain.argmax().assignment.tolist() == list(ve.argmax().assignment.values())


@settings(max_examples=40)
@given(cases(pools=[POOLS[1], POOLS[3]]))
def test_uncompiled_kernels_give_the_same_bits(case):
    compiled = answers(case.chain())
    with tuned(compiles=False):
        assert all(map(np.array_equal, answers(case.chain()), compiled))


def test_labels_that_never_switch():
    chain = pgm.Chain([[0, -800], [-np.inf, 0]], [[0, -np.inf], [-np.inf, 0]])
    assert chain.log_partition() == approx(-800)
    assert chain.argmax().assignment.tolist() == chain.marginal_decode().tolist() == [1, 1]
    assert chain.marginals().tolist() == [[0, 1], [0, 1]]


def test_more_paths_are_asked_for_than_exist():
    best = pgm.Chain(np.arange(6.0).reshape(3, 2) ** 0.5, np.eye(2)).top_k(10)
    assert len({tuple(each.assignment) for each in best}) == len(best) == 8
    assert sum(math.exp(each.log_probability) for each in best) == approx(1)


def test_an_illegal_favourite_has_no_weight():
    chain = pgm.Chain(
        [[5, 0, 0], [0, 0, 5]], np.zeros((3, 3)), labels=["O", "B-PER", "I-PER"]
    ).constrain("IOB2")
    assert chain.log_score(["O", "I-PER"]) == naive.log(0)
    assert ["O", "I-PER"] not in (
        chain.argmax().assignment.tolist(),
        chain.marginal_decode().tolist(),
    )
    assert chain.log_partition() == approx(math.log(3 * math.exp(5) + 2))


def test_a_batch_flags_an_impossible_sequence():
    chain = pgm.Chain(
        [[0, 1], [0, 0], [-np.inf, -np.inf], [1, 0]],
        np.eye(2),
        lengths=[1, 2, 1],
        labels=["a", "b"],
    )
    assert (
        np.isinf(chain.log_partition()).tolist()
        == np.isnan(chain.entropy()).tolist()
        == [False, True, False]
    )
    assert np.isnan(chain.marginals()[:, 0]).tolist() == [False, True, True, False]
    assert (
        chain.argmax().assignment.tolist()
        == chain.marginal_decode().tolist()
        == ["b", None, None, "a"]
    )
    assert chain.sample(1, seed=0)[0, 1] is None
    assert list(map(len, chain.top_k(3))) == [2, 0, 2]


def test_a_chain_keeps_its_own_scores():
    unary = np.zeros((2, 2))
    chain = pgm.Chain(unary, np.eye(2))
    unary[0, 0] = 9
    assert chain.marginals() == approx(0.5)
    assert pickle.loads(pickle.dumps(chain)).log_partition() == chain.log_partition()


SMALL = pgm.Chain(np.zeros((3, 2)), np.eye(2), lengths=[2, 1], labels=["O", "X"])


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: pgm.Chain(np.zeros((2, 3)), np.eye(2)), "transposed"),
        (lambda: pgm.Chain(np.zeros((4, 2)), np.zeros((2, 2, 2))), "markov_order=2"),
        (lambda: pgm.Chain(np.zeros((2, 3, 2)), np.eye(2)), "lengths="),
        (lambda: pgm.Chain([[0, np.nan]], np.eye(2)), r"nan at \[0, 1\]"),
        (lambda: pgm.Chain([[0, 0]], np.eye(2), start=[0]), "start has the shape"),
        (lambda: pgm.Chain([[0, 0]], np.eye(2), lengths=[2]), "add up to 2"),
        (lambda: pgm.Chain([[0, 0]], np.eye(2), lengths=[2, -1]), "not negative"),
        (lambda: pgm.Chain([[0, 0]], np.eye(2), labels=["a"]), "1 labels"),
        (lambda: pgm.Chain([[0, 0]], None, markov_order=40), "limit"),
        (
            lambda: pgm.Chain(np.zeros((1000, 2)), np.eye(2), max_memory="1kB").marginals(),
            "max_memory",
        ),
        (lambda: SMALL.constrain("IOB2"), "'X' does not fit"),
        (lambda: SMALL.constrain("IOB3"), "no scheme"),
        (lambda: SMALL.constrain(allowed=["O"]), "1 positions of 3"),
        (lambda: SMALL.constrain(allowed={3: "O"}), "no position 3"),
        (lambda: SMALL.log_score(["O", 0, "X"]), "position 1 .* no state 0"),
        (lambda: SMALL.span_probability(1, ["O", "O"]), "within one sequence"),
    ],
)
def test_mistakes_are_explained(mistake, message):
    with pytest.raises(pgm.PGMError, match=message):
        mistake()
