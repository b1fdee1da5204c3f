"""The CRF and the MEMM against enumeration from their named weights, and against CRFsuite."""

import math
from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
import pycrfsuite
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pytest import approx

import pgm
from pgm.taggers.training.descent import Training
from tests import naive
from tests.data import DATA, corpus, needs_data, words

LABELS = ["B-X", "I-X", "O"]


def is_legal(path):
    return all(b != "I-X" or a != "O" for a, b in pairwise(["O", *path]))


def probabilities(tagger, sentence):
    """Every path's probability."""
    weights = {**tagger.state_features_, **tagger.transition_features_, **tagger.edge_features_}

    def step(path):
        if tagger.constraints and not is_legal(path):
            return 0.0
        total = sum(weights.get(path[-n:], 0.0) for n in (2, 3) if len(path) >= n)
        for name, value in sentence[len(path) - 1].items():
            total += value * sum(
                weights.get((name, *path[-n:]), 0.0) for n in (1, 2) if len(path) >= n
            )
        return math.exp(total)

    def local(path):
        others = (
            sum(step((*path[:-1], label)) for label in tagger.classes_)
            if isinstance(tagger, pgm.MEMM)
            else 1.0
        )
        return step(path) / (others or 1.0)

    paths = product(tagger.classes_, repeat=len(sentence))
    raw = {path: math.prod(local(path[: t + 1]) for t in range(len(path))) for path in paths}
    return {path: weight / sum(raw.values()) for path, weight in raw.items()}


def objective(tagger, x, y, shares):
    weights = np.array(
        [
            *{
                **tagger.state_features_,
                **tagger.transition_features_,
                **tagger.edge_features_,
            }.values()
        ]
    )
    total = tagger.c1 * abs(weights).sum() + tagger.c2 * (weights**2).sum()
    for sentence, labels, share in zip(x, y, shares, strict=True):
        fits = [
            tagger.classes_ if each is None else each if isinstance(each, list) else [each]
            for each in labels
        ]
        total -= share * math.log(sum(map(probabilities(tagger, sentence).get, product(*fits))))
    return total


@dataclass
class Case:
    tagger: pgm.CRF
    x: list
    y: list
    shares: list


@st.composite
def cases(draw):
    random = np.random.default_rng(draw(st.integers(0, 2**16)))
    model = draw(st.sampled_from([pgm.CRF, pgm.MEMM]))
    lengths = [3, *random.integers(0, 5, 6)]
    values = draw(st.sampled_from([[1.0], [-1.5, 0.0, 0.5, 1.0]]))
    x = [
        [{f"f{n}": random.choice(values) for n in random.integers(0, 5, 3)} for _ in range(each)]
        for each in lengths
    ]
    x[0][1]["f0"] = x[0][1]["f1"] = 1.0
    legal = [[path for path in product(LABELS, repeat=each) if is_legal(path)] for each in lengths]
    y = [list(LABELS), *(list(paths[random.integers(len(paths))]) for paths in legal[1:])]
    if model is pgm.CRF and draw(st.booleans()):
        y[1:] = [
            [[label, None, sorted({label, "O"})][random.integers(3)] for label in each]
            for each in y[1:]
        ]
    tagger = model(
        c1=draw(st.sampled_from([0.0, 0.2])),
        c2=0.3,
        markov_order=draw(st.sampled_from([1, 2, 0])),
        transition_attributes=draw(st.sampled_from([(), ["f0", "f1"]])),
        all_possible_states=draw(st.booleans()),
        all_possible_transitions=draw(st.booleans()),
        constraints=draw(st.sampled_from([None, "IOB2"])),
        delta=1e-12,
    )
    return Case(
        tagger,
        x,
        y,
        [1.0, *random.choice([1.0, 0.0, 2.5], 6)] if draw(st.booleans()) else [1.0] * 7,
    )


@pytest.fixture(params=["whole", "in pieces"])
def _each_cut(request, tune):
    if request.param == "in pieces":
        tune(tokens_per_shard=(6, 100), tokens_at_once=5, cached_entries=10)


@pytest.mark.usefixtures("_each_cut")
@settings(max_examples=40)
@given(cases())
def test_objective_and_answers_match_enumeration(case):
    tagger = case.tagger.fit(case.x, case.y, case.shares)
    assert tagger.objective_ == approx(objective(tagger, case.x, case.y, case.shares), rel=1e-9)
    for sentence, best, marginals in zip(
        case.x, tagger.predict(case.x), tagger.predict_marginals(case.x), strict=True
    ):
        expected = probabilities(tagger, sentence)
        assert expected[tuple(best)] == approx(max(expected.values()))
        assert math.exp(tagger.chain(sentence).log_probability(best)) == approx(
            expected[tuple(best)]
        )
        assert marginals == [
            approx(
                {
                    label: sum(p for path, p in expected.items() if path[t] == label)
                    for label in LABELS
                }
            )
            for t in range(len(sentence))
        ]


@pytest.mark.usefixtures("_each_cut")
@settings(max_examples=40)
@given(cases())
def test_gradients_match_finite_differences(case):
    losses, run = [], Training.run
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            Training, "run", lambda self, loss, *rest: losses.append(loss) or run(self, loss, *rest)
        )
        size = (
            case.tagger.set_params(delta=1.0, period=1).fit(case.x, case.y, case.shares).n_weights_
        )
    point, *directions = np.random.default_rng(0).normal(size=(4, size))
    (loss,), step = losses, 1e-5
    for direction in directions:
        slope = (loss(point + step * direction)[0] - loss(point - step * direction)[0]) / (2 * step)
        assert loss(point)[1] @ direction == approx(slope, rel=1e-6, abs=1e-6)


def random_corpus(n_sentences, n_labels=11, seed=0):
    random = np.random.default_rng(seed)
    y = [
        (random.integers(0, 3, random.integers(1, 12)).cumsum() % n_labels)
        for _ in range(n_sentences)
    ]

    def token(label):
        word = f"w{label * 3 + random.integers(6)}"
        return {
            "word": word,
            "odd": bool(label % 2),
            "size": random.random() + label / 9,
            "n": {"a": [word[-1], "x"]},
        }

    return [list(map(token, labels)) for labels in y], [
        [f"L{label}" for label in labels] for labels in y
    ]


@pytest.mark.parametrize(("c1", "c2"), [(0.0, 0.5), (0.4, 0.05)])
@pytest.mark.parametrize("takes_all", [False, True])
@pytest.mark.parametrize("is_nested", [False, True])
def test_the_model_is_crfsuites(c1, c2, takes_all, is_nested, tmp_path):
    x, y = random_corpus(60)
    x = (
        x
        if is_nested
        else [
            [{key: token[key] for key in ("word", "odd", "size")} for token in each] for each in x
        ]
    )
    trainer = pycrfsuite.Trainer(verbose=False)
    for sentence, labels in zip(x, y, strict=True):
        trainer.append(sentence, labels)
    pairs = {"feature.possible_states": takes_all, "feature.possible_transitions": takes_all}
    trainer.set_params({"c1": c1, "c2": c2, "delta": 1e-12, "epsilon": 1e-9, **pairs})
    trainer.train(str(tmp_path / "model"))
    ours = pgm.CRF(
        c1, c2, all_possible_states=takes_all, all_possible_transitions=takes_all, delta=1e-12
    ).fit(x, y)
    assert ours.objective_ == approx(trainer.logparser.last_iteration["loss"], rel=1e-7)
    assert ours.n_weights_ == trainer.logparser.featgen_num_features
    with (theirs := pycrfsuite.Tagger()).open(str(tmp_path / "model")):
        weights, named = theirs.info().state_features, ours.state_features_
        assert all(
            named.get(key, 0.0) == approx(weights.get(key, 0.0), abs=2e-3)
            for key in {*weights, *named}
        )
        assert ours.predict(x) == list(map(theirs.tag, x))


def test_threads_do_not_change_a_weight(tune):
    tune(tokens_per_shard=(50, 100))
    x, y = random_corpus(60)
    assert (
        pgm.CRF(n_jobs=1).fit(x, y).state_features_ == pgm.CRF(n_jobs=3).fit(x, y).state_features_
    )


def test_a_weight_of_two_counts_twice():
    x, y = random_corpus(20)
    repeated = pgm.CRF(delta=1e-12).fit(x + x[:5], y + y[:5])
    weighted = pgm.CRF(delta=1e-12).fit(x, y, [2] * 5 + [1] * 15)
    assert weighted.state_features_ == approx(repeated.state_features_, abs=1e-5)


@pytest.mark.parametrize("order", [1, 2])
def test_a_warm_start_carries_each_weight_to_its_new_place(order):
    x, y = random_corpus(30)
    tagger = pgm.CRF(markov_order=order, transition_attributes="odd", warm_start=True).fit(x, y)
    before = tagger.state_features_, tagger.transition_features_, tagger.edge_features_
    x, y = [[{"new": 1}, {"word": "w1"}], *x[::-1]], [["A", "L3"], *y[::-1]]
    with pytest.warns(UserWarning, match="did not converge in 0 iterations"):
        tagger.set_params(max_iterations=0).fit(x, y)
    after = tagger.state_features_, tagger.transition_features_, tagger.edge_features_
    assert list(after) == list(map(approx, before))
    warm = tagger.set_params(max_iterations=None, delta=1e-10).fit(x, y)
    cold = pgm.CRF(**warm.get_params()).fit(x, y)
    assert warm.objective_ == approx(cold.objective_)
    assert warm.report_.iterations < cold.report_.iterations
    assert warm.classes_[0] == "A"


def test_dense_vectors_are_numbered_features():
    random = np.random.default_rng(0)
    vectors = random.normal(size=(30, 4, 20)) * 50
    y = (vectors[..., 0] > vectors[..., 1]).tolist()
    dense = [[{"v": row, "bias": 1} for row in sentence] for sentence in vectors]
    spelt = [
        [{"bias": 1, **{f"v:{n}": v for n, v in enumerate(row)}} for row in sentence]
        for sentence in vectors
    ]
    ours, expected = (pgm.CRF(delta=1e-10).fit(x, y) for x in (dense, spelt))
    assert ours.state_features_ == approx(expected.state_features_, abs=1e-4)
    assert ours.predict(dense) == y == pgm.CRF().fit(vectors, y).predict(vectors)


def test_min_freq_counts_pairs_or_attributes():
    x, y = [[["a"], ["a"], ["a", "b"]]], [["X", "X", "Y"]]
    assert list(pgm.CRF(min_freq=2).fit(x, y).state_features_) == [("a", "X")]
    assert list(pgm.CRF(min_freq=2, all_possible_states=True).fit(x, y).state_features_) == [
        ("a", "X"),
        ("a", "Y"),
    ]
    assert pgm.CRF(min_freq=9).fit(x, y).predict_marginals([[["a"]]]) == [[{"X": 0.5, "Y": 0.5}]]


@given(
    st.lists(
        st.lists(
            st.lists(st.sampled_from(["a", "b", "a/b", "_B-1", "", "/"]), min_size=2, max_size=2)
        ),
        min_size=1,
    ),
    st.lists(
        st.sampled_from(
            ["U:%x[0,0]", "U:%x[-1,1]", "U:%x[0,0]/%x[2,1]", "U1", "U%x[-3,0]{%x[1,0]}x"]
        ),
        min_size=1,
    ),
)
def test_a_template_gives_the_strings_it_stands_for(x, lines):
    template, x = "\n".join([*lines, "B"]), [[["a", "b"], ["b", "a"]], *x]
    y = [[len(row[0]) + t % 2 for t, row in enumerate(sentence)] for sentence in x]
    lists = [naive.template_features(template, sentence) for sentence in x]
    ours = pgm.CRF(template=template, delta=1e-9).fit(x, y)
    expected = pgm.CRF(delta=1e-9).fit(lists, y)
    assert ours.n_weights_ == expected.n_weights_
    assert ours.objective_ == approx(expected.objective_)
    assert ours.chain(x[-1]).marginals() == approx(expected.chain(lists[-1]).marginals(), abs=1e-4)


def test_a_template_without_a_b_line_has_no_transitions():
    assert not pgm.CRF(template="U:%x[0,0]").fit([["a", "b"]], [["X", "Y"]]).transition_features_


@needs_data
def test_conll_2000_gives_crfsuites_reference_row():
    tagger = pgm.CRF(template=DATA / "corpora/templates/chunking.template").fit(
        *corpus("conll2000/train.txt.gz")
    )
    x, y = corpus("conll2000/test.txt.gz")
    assert (tagger.n_weights_, tagger.objective_) == (456_468, approx(12_887.22, rel=1e-4))
    assert pgm.metrics.entity_f1_score(y, tagger.predict(x)) == approx(0.9356, abs=0.001)


@needs_data
def test_the_hmm_tagger_on_english():
    (x, y), (test_x, test_y) = (
        corpus(f"ud_en_ewt/en_ewt-ud-{part}.conllu.gz") for part in ("train", "test")
    )
    assert pgm.HMMTagger().fit(words(x), y).score(words(test_x), test_y) >= 0.925
