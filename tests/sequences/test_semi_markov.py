"""The semi-Markov tagger and layer."""

import pickle
from itertools import product
from pathlib import Path

import numpy as np
import pytest
import torch
from pytest import approx
from scipy.special import logsumexp

import pgm
from pgm.nn import SemiCRF
from tests.sequences.test_segments import scored

X = [
    each.split()
    for each in ["the big old red dog ran", "dogs ran", "a dog saw the cat", "dogs dogs", ""]
]
IOB2 = [
    each.split()
    for each in ["B-N I-N I-N I-N I-N B-V", "B-N B-V", "B-N I-N O B-N I-N", "B-N B-N", ""]
]
BIOES = [
    each.split()
    for each in ["B-N I-N I-N I-N E-N S-V", "S-N S-V", "B-N E-N O B-N E-N", "S-N S-N", ""]
]
PLAIN = [[0, 0, 0, 0, 0, 1], [0, 1], [0, 0, 2, 0, 0], [0, 0], []]


def score_by_hand(tagger, words, tags):
    """From the tagger's named weights, for IOB2 labels and tokens that list their word."""
    spans, longest = [], tagger.max_segment
    for position, tag in enumerate(tags):
        if tag[0] == "I":
            if not spans or spans[-1][0] != tag[2:]:
                return -np.inf
            spans[-1][2] += 1
        else:
            spans.append([tag[2:], position, position + 1])
    segments, total = [], 0.0
    for kind, start, stop in spans:
        letters = "S" if stop == start + 1 else f"B{'I' * (stop - start - 2)}E"
        roles = [f"{letter}-{kind}" for letter in letters] if kind else ["O"]
        total += sum(
            tagger.state_features_.get(each, 0)
            for each in zip(words[start:stop], roles, strict=True)
        )
        if stop - start <= longest:
            segments.append((f"S-{kind}" if kind else "O", stop - start))
        else:
            segments += [(roles[0], longest), *((each, 1) for each in roles[longest:])]
    total += sum(tagger.segment_features_.get((f"length={n}", label), 0) for label, n in segments)
    pairs = zip(segments, segments[1:], strict=False)  # noqa: RUF007
    return total + sum(tagger.transition_features_.get((a[0], b[0]), 0) for a, b in pairs)


@pytest.mark.parametrize("longest", [1, 2, 3])
def test_the_tagger_against_enumeration(longest):
    listed, weights = [[[word] for word in each] for each in X], [1, 2, 1, 1, 1]
    tagger = pgm.CRF(c2=0.1, max_segment=longest, delta=0).fit(listed, IOB2, weights)
    loss = 0.1 * sum(
        w**2
        for each in (tagger.state_features_, tagger.segment_features_, tagger.transition_features_)
        for w in each.values()
    )
    for words, tokens, gold, weight in zip(X[:4], listed, IOB2, weights, strict=False):
        paths = {
            tags: score_by_hand(tagger, words, tags)
            for tags in product(tagger.classes_, repeat=len(words))
        }
        log_z = logsumexp(list(paths.values()))
        loss += weight * (log_z - paths[tuple(gold)])
        assert tagger.predict_single(tokens) == list(max(paths, key=paths.get)) == gold
        expected = sum(np.exp(score - log_z) for tags, score in paths.items() if tags[1] == "I-N")
        assert tagger.predict_marginals_single(tokens)[1]["I-N"] == approx(expected)
    assert tagger.objective_ == approx(loss)


@pytest.mark.parametrize("y", [IOB2, BIOES, PLAIN])
def test_it_answers_in_the_labels_that_it_was_given(y, tmp_path):
    tagger = pgm.CRF(c2=0.01, max_segment=3, word_lists={"pets": {"the cat"}}).fit(X, y)
    pgm.save(tagger, tmp_path / "m.pgm")
    for each in (tagger, pgm.load(tmp_path / "m.pgm"), pickle.loads(pickle.dumps(tagger))):
        assert each.predict(X) == each.predict(X, "marginal") == y
        assert each.segment_features_ == tagger.segment_features_
    assert tagger.chain(X[1]).sample(1, seed=0).tolist() == [y[1]]


@pytest.mark.parametrize("by_function", [False, True])
def test_a_word_list_finds_what_tokens_cannot_show(by_function):
    words, random = [f"w{each}" for each in range(400)], np.random.default_rng(0)
    x = random.choice(words, (300, 5)).tolist()
    firsts = random.integers(4, size=300).tolist()
    y = [["O"] * first + ["B-X", "I-X"] + ["O"] * (3 - first) for first in firsts]
    names = {" ".join(each[first : first + 2]) for each, first in zip(x, firsts, strict=True)}
    options = (
        {"segment_features": lambda sentence, a, b: {"known": " ".join(sentence[a:b]) in names}}
        if by_function
        else {"word_lists": {"names": names}}
    )
    tagger = pgm.CRF(max_segment=2, min_freq=20, **options).fit(x[:200], y[:200])
    assert (
        tagger.score(x[200:], y[200:])
        > 0.98
        > 0.8
        > pgm.CRF().fit(x[:200], y[:200]).score(x[200:], y[200:])
    )
    assert tagger.chain(x[250]).entity_probability(firsts[250], firsts[250] + 2, "X") > 0.5


@pytest.mark.parametrize(
    "tagger",
    [
        pgm.CRF(max_segment=0),
        pgm.CRF(max_segment=2, markov_order=2),
        pgm.CRF(max_segment=2, constraints=[("O", "O")]),
        pgm.CRF(max_segment=2, word_lists=["a"]),
        pgm.CRF(word_lists={"a": ["b"]}),
        pgm.MEMM(max_segment=2),
    ],
)
def test_options_that_cannot_hold_are_refused(tagger):
    with pytest.raises(pgm.InvalidQuestion):
        tagger.fit(X, IOB2)


def test_a_stored_semi_markov_tagger_keeps_opening():
    assert (
        pgm.load(Path(__file__).parents[1] / "models/sequences/version_2_semi_crf.json").predict(X)
        == IOB2
    )


@pytest.mark.parametrize("by_segment", [False, True])
@pytest.mark.parametrize("with_starts", [False, True])
def test_the_layer_against_enumeration(by_segment, with_starts):
    torch.manual_seed(0)
    layer = SemiCRF(2, 3).double()
    torch.nn.init.normal_(layer.length_scores)
    emissions = torch.randn(5, 3, *[3] * by_segment, 2, dtype=torch.float64, requires_grad=True)
    mask, tags = (
        torch.arange(5)[:, None] < torch.tensor([5, 0, 3]),
        torch.tensor([[0, 0, 0, 1, 1]] * 3).T,
    )
    starts = torch.tensor([[0, 0, 1, 0, 0]] * 3).T if with_starts else None
    lengths, *tables = (each.detach().numpy() for each in layer.parameters())
    found = layer(emissions, tags, mask, "none", starts)
    for row, n in [(0, 5), (2, 3)]:
        own = emissions[:, row].detach().numpy()

        def of_segment(k, a, b, own=own):
            return lengths[b - a - 1, k] + (
                own[a, b - a - 1, k] if by_segment else own[a:b, k].sum()
            )

        paths = scored(n, 3, of_segment, *tables)
        fitting = [
            score
            for path, score in paths.items()
            if [k for k, a, b in path for _ in range(a, b)] == tags[:n, row].tolist()
            and (not with_starts or [a for _, a, _ in path] == [0, 2, 3][: 2 + (n > 3)])
        ]
        assert found[row].item() == approx(logsumexp(fitting) - logsumexp(list(paths.values())))
        assert tuple(layer.decode_segments(emissions, mask)[row]) == max(paths, key=paths.get)
    assert (found[1], layer.decode(emissions, mask)[1]) == (0, [])
    assert layer.marginals(emissions, mask).sum(dim=2).numpy() == approx(mask.double().numpy())
    assert torch.autograd.gradcheck(
        lambda x, *_: layer(x, tags, mask, "none", starts), [emissions, *layer.parameters()]
    )


def test_the_layer_on_bad_input():
    layer, tags = SemiCRF(2, 2, batch_first=True), torch.zeros(2, 3, dtype=torch.long)
    with pytest.raises(pgm.InvalidQuestion, match="row 0 has a segment of 3"):
        layer(torch.zeros(2, 3, 2), tags, starts=tags)
    with pytest.raises(pgm.InvalidModel, match="emissions must be"):
        layer(torch.zeros(2, 3, 5, 2), tags)
    scores = torch.zeros(2, 3, 2, 2)
    scores[0, 2, 1] = scores[1, 0, 0] = torch.nan  # the first passes its row's end
    assert layer(scores, tags, reduction="none").isnan().tolist() == [False, True]
    with pytest.raises(NotImplementedError):
        torch.autograd.functional.hvp(
            lambda x: layer(x, tags), torch.zeros(2, 3, 2), torch.ones(2, 3, 2)
        )
