"""What users do with any tagger: hard cases, scikit-learn's tools, scores, and mistakes."""

import math
import pickle
from collections import Counter, defaultdict
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx
from sklearn.base import clone
from sklearn.metrics import make_scorer
from sklearn.model_selection import GridSearchCV, cross_val_score

import pgm
from pgm import metrics
from pgm.taggers.attributes.vocabulary import PackedNames, Vocabulary
from pgm.taggers.hmm_tagger import interpolated
from tests.data import corpus, needs_data

X = [
    each.split()
    for each in ["the dog runs", "a cat sleeps", "the cat runs", "dogs run", "a dog sleeps", "run"]
]
Y = [each.split() for each in ["D N V", "D N V", "D N V", "N V", "D N V", "V"]]
each_tagger = pytest.mark.parametrize("model", [pgm.CRF, pgm.MEMM, pgm.HMMTagger])


@each_tagger
def test_an_unknown_word_leaves_the_known_ones_alone(model):
    assert model().fit(X[:1], Y[:1]).predict([["the", "wug", "runs"]]) == [["D", "N", "V"]]


def test_negative_values_are_learnt():
    x = [[{"x": -1}], [{"x": 1}]]
    assert pgm.CRF().fit(x, [["A"], ["B"]]).predict(x) == [["A"], ["B"]]


@pytest.mark.parametrize("model", [pgm.CRF, pgm.MEMM])
def test_a_huge_value_gives_finite_marginals(model):
    tagger = model().fit([[{"x": 1}, {"y": 1}]], [["A", "B"]])
    assert tagger.predict_marginals_single([{"x": 1e6}, {"y": 1e6}]) == [
        {"A": 1, "B": 0},
        {"A": 0, "B": 1},
    ]


@pytest.mark.parametrize(
    "options", [{"template": "U0:%x[0,0]\nB01:%x[0,0]\nB"}, {"transition_attributes": "word="}]
)
def test_transitions_may_depend_on_the_input(options):
    x = list(product(["flip", "stay"], repeat=5))
    x = [["start", *each] for each in x]
    y = [["AB"[sentence[: t + 1].count("flip") % 2] for t in range(6)] for sentence in x]
    tagger = pgm.CRF(c2=0.1, **options).fit(x, y)
    sentence = "start stay flip stay stay stay flip flip stay"
    assert tagger.predict_single(sentence.split()) == list("AABBBBABB")


@each_tagger
@pytest.mark.parametrize("decoder", ["viterbi", "marginal"])
def test_constraints_hold_in_decoding_and_in_z(model, decoder):
    tagger = model().fit(
        [["met", "Smith"]] * 9 + [["Jo", "Smith"]], [["O", "I-PER"]] * 9 + [["B-PER", "I-PER"]]
    )
    assert tagger.predict([["met", "Smith"]], decoder) == [["O", "I-PER"]]
    assert tagger.set_params(constraints="IOB2").predict([["met", "Smith"]], decoder) != [
        ["O", "I-PER"]
    ]
    chain = tagger.chain(["met", "Smith"])
    assert chain.log_probability(["O", "I-PER"]) == -math.inf
    assert 0 < chain.entity_probability(0, 2, "PER") < 1


@each_tagger
def test_a_batch_is_its_sentences_one_by_one(model):
    tagger, x = model().fit([*X, []], [*Y, []]), [[], ["cat"], X[0], [], [*X[1], "", *X[2]]]
    for sentence, labels, marginals in zip(
        x, tagger.predict(x), tagger.predict_marginals(x), strict=True
    ):
        chain = tagger.chain(sentence)
        assert labels == list(chain.argmax().assignment)
        assert np.reshape([list(each.values()) for each in marginals], (-1, 3)) == approx(
            chain.marginals()
        )
    assert tagger.predict([]) == []
    assert tagger.predict(np.array(X[:2])) == tagger.predict(iter(map(iter, X[:2]))) == Y[:2]


@pytest.mark.parametrize("order", [1, 2])
def test_the_hmm_taggers_chain_is_its_interpolated_transitions(order):
    tagger = pgm.HMMTagger(order).fit(X, Y, [1, 2, 1, 1, 0.5, 1])
    counts = np.zeros((4,) * (order + 1))
    for labels, weight in zip(Y, [1, 2, 1, 1, 0.5, 1], strict=True):
        path = [3] * order + ["DNV".index(label) for label in labels] + [3]
        for t in range(len(labels) + 1):
            counts[tuple(path[t : t + order + 1])] += weight
    steps = interpolated(counts)
    assert steps.sum(axis=-1) == approx(1.0)
    for sentence in (["cat"], ["a", "wug"], ["the", "dog", "runs", "fast"]):
        emitted = tagger.learnt.lexicon.log_emissions(sentence)
        for labels in product(range(3), repeat=len(sentence)):
            path = (3,) * order + labels + (3,)
            expected = sum(math.log(steps[path[t : t + order + 1]]) for t in range(len(labels) + 1))
            score = tagger.chain(sentence).log_score(["DNV"[label] for label in labels])
            assert score == approx(expected + emitted[range(len(labels)), labels].sum())


def test_the_hmm_tagger_reads_suffixes_and_capitals():
    known = {
        "V": "walking talking eating",
        "A": "slowly badly gladly",
        "P": "Ann Bob Cy",
        "C": "12 7 3.5",
    }
    x, y = zip(
        *(([word], [label]) for label, each in known.items() for word in each.split()), strict=True
    )
    assert pgm.HMMTagger().fit(x, y).predict([["zorking"], ["zorkly"], ["Zork"], ["99"]]) == [
        [each] for each in "VAPC"
    ]


@each_tagger
def test_scikit_learns_tools_take_a_tagger(model):
    scorer = make_scorer(metrics.flat_f1_score, average="weighted", labels=["N", "V"])
    search = GridSearchCV(
        model(), {"markov_order": [1, 2]}, cv=2, scoring=scorer, error_score="raise"
    ).fit(X, Y)
    best = pickle.loads(pickle.dumps(search)).best_estimator_
    assert best.score(X, Y) == 1.0
    assert not hasattr(clone(best), "classes_")
    assert cross_val_score(model(), X * 2, Y * 2, cv=2).tolist() == [1.0, 1.0]


def test_a_script_for_sklearn_crfsuite_runs():
    x = [
        [{"bias": 1.0, "word.lower()": word, "word.istitle()": word.istitle()} for word in each]
        for each in X
    ]
    crf = pgm.CRF(
        algorithm="lbfgs", c1=0.1, c2=0.1, max_iterations=100, all_possible_transitions=True
    ).fit(x, Y)
    assert "weighted avg" in metrics.flat_classification_report(
        Y, crf.predict(x), labels=crf.classes_, digits=3
    )
    assert Counter(crf.transition_features_).most_common(1)[0][0] in [("D", "N"), ("N", "V")]
    assert crf.state_features_["word.lower():the", "D"] > 0
    assert 16 * len(crf.state_features_) < crf.size_ < 1000
    assert repr(crf) == "CRF(c1=0.1, c2=0.1, all_possible_transitions=True, max_iterations=100)"


@pytest.mark.parametrize(
    ("gold", "predicted", "counts"),
    [
        ("B-A I-A O B-B", "B-A I-A O I-B", (2, 2, 2)),
        ("B-A I-A I-A", "B-A B-A I-A", (1, 2, 0)),
        ("B-A I-A", "B-A I-B", (1, 2, 0)),
        ("S-A B-A E-A S-A", "U-A B-A L-A I-A", (3, 3, 3)),
        ("I-A|I-A", "B-A|B-A", (2, 2, 2)),
        ("B I I S", "B I B S", (2, 3, 1)),
        ("NOUN E S", "NOUN E S", (0, 0, 0)),
    ],
)
def test_entities_are_counted_as_conlleval_does(gold, predicted, counts):
    gold, predicted = ([each.split() for each in text.split("|")] for text in (gold, predicted))
    assert metrics.evaluate(gold, predicted).entities == counts


def test_accuracies():
    gold, predicted = [["a", "b"], [], ["c"]], [["a", "x"], [], ["c"]]
    assert metrics.flat_accuracy_score(gold, predicted) == approx(2 / 3)
    assert metrics.sequence_accuracy_score(gold, predicted) == approx(2 / 3)
    assert metrics.flat_accuracy_score(gold, predicted, [1, 1, 2]) == 0.75


@needs_data
def test_the_scorer_gives_the_shared_tasks_baseline():
    seen = defaultdict(Counter)
    for sentence, labels in zip(*corpus("conll2000/train.txt.gz"), strict=True):
        for (_, pos), label in zip(sentence, labels, strict=True):
            seen[pos][label] += 1
    x, y = corpus("conll2000/test.txt.gz")
    predicted = [[seen[pos].most_common(1)[0][0] for _, pos in sentence] for sentence in x]
    assert round(100 * metrics.entity_f1_score(y, predicted), 2) == 77.07


MISTAKES = {
    "sentence 0 is 'the dog'": lambda: pgm.CRF().fit(["the dog"], [["D", "N"]]),
    "sentence 1 has 3 tokens in X, but 2 in y": lambda: pgm.CRF().fit(X[:2], [Y[0], Y[3]]),
    "X has 6 sentences, but y has 1": lambda: pgm.HMMTagger().fit(X, Y[:1]),
    "no labelled token": lambda: pgm.CRF().fit([], []),
    "call fit first": lambda: pgm.MEMM().predict(X),
    "sentence 0, token 1: a feature's value is nan": lambda: pgm.CRF().fit(
        [[{}, {"x": math.nan}]], [Y[3]]
    ),
    "token 0: x:None is not text": lambda: pgm.CRF().fit([[{"x": None}]], [["A"]]),
    "give numbers in a dict": lambda: pgm.CRF().fit([[[0.5, 0.2]]], [["A"]]),
    "takes words as text": lambda: pgm.CRF().fit(X, Y).predict([[{"x": 1}]]),
    "but this one is 'dog'": lambda: pgm.CRF().fit([[["a"]]], [["A"]]).predict([["dog"]]),
    "line 2: cannot read 'X1'": lambda: pgm.CRF(template="U:%x[0,0]\nX1").fit(X, Y),
    "line 1: cannot read .* a macro looks like": lambda: pgm.CRF(template="U:%x[0]").fit(X, Y),
    "token 0: the template, line 1, reads column 1": lambda: pgm.CRF(template="U:%x[0,1]").fit(
        X, Y
    ),
    "sentence 0, token 1: the labels break": lambda: pgm.CRF(constraints="IOB2").fit(
        [X[3]], [["O", "I-X"]]
    ),
    "token 1 has no single label": lambda: pgm.MEMM().fit([X[3]], [["N", None]]),
    "has an empty list of labels": lambda: pgm.CRF().fit([X[3]], [["N", []]]),
    "allow no labels for sentence 1": lambda: (
        pgm.CRF().fit(X, Y).set_params(constraints=[]).predict([X[5], X[0]])
    ),
    r"training [\d,]+ weights needs .* kB": lambda: pgm.CRF(
        all_possible_states=True, max_memory="20kB"
    ).fit(X, Y),
    "no name starts with 'wrod'": lambda: pgm.CRF(transition_attributes="wrod").fit(X, Y),
    "c2 must be": lambda: pgm.CRF(c2=-1).fit(X, Y),
    "sample_weight needs": lambda: pgm.CRF().fit(X, Y, [1]),
    "one algorithm": lambda: pgm.CRF(algorithm="ap").fit(X, Y),
    "no parameter 'c3'": lambda: pgm.CRF().set_params(c3=1),
}


@pytest.mark.parametrize("message", MISTAKES)
def test_a_mistake_is_named(message):
    with pytest.raises(pgm.PGMError, match=message):
        MISTAKES[message]()


@given(st.lists(st.lists(st.text(st.sampled_from("ab:\0é\ud800"), max_size=3)), max_size=4))
def test_a_vocabulary_numbers_names_as_a_dict_does(batches):
    vocabulary, numbers = Vocabulary(), {}
    for names in batches:
        assert vocabulary.find(PackedNames.of(names)).tolist() == [
            numbers.get(name, -1) for name in names
        ]
        assert vocabulary.add(PackedNames.of(names)).tolist() == [
            numbers.setdefault(name, len(numbers)) for name in names
        ]
    assert pickle.loads(pickle.dumps(vocabulary)).names.tolist() == list(numbers)
