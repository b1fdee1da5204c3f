"""The labels to learn from. A token has one label, a list or set of candidates, or None for any."""

from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from pgm.chains.chain import chain_of
from pgm.chains.constraints import Constraints
from pgm.chains.scores import Scores
from pgm.chains.sequences import impossible_sequence
from pgm.errors import InvalidQuestion
from pgm.factors.checks import as_floats
from pgm.factors.coding import encode_sequence
from pgm.factors.spelling import is_missing
from pgm.factors.variable import Variable
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, starts_of
from pgm.taggers.attributes.features import Sentences
from pgm.taggers.attributes.occurrences import even_cuts, place


class WeightedLabels(list[Any]):
    """A sentence's labels, with the weight that its file gave it.

    Training multiplies `sample_weight` by that.
    """

    weight = 1.0


class Gold(NamedTuple):
    labels: Variable
    starts: Ints  # of the sentences
    candidates: Ragged  # a token with none may have any label
    weights: Floats  # of the sentences

    @property
    def known(self) -> Ints:
        """Each token's label, or -1 if it has no single one."""
        firsts = np.append(self.candidates.items, -1)[self.candidates.starts[:-1]]
        return np.where(self.candidates.lengths() == 1, firsts, -1)

    def all_known(self, tagger: str) -> Ints:
        if ((known := self.known) < 0).any():
            where = place(self.starts, int(known.argmin()))
            raise InvalidQuestion(
                f"{where} has no single label; a CRF learns from partial labels, {tagger} does not"
            )
        return known

    def check_legal(self, legal: Constraints) -> None:
        if legal.pairs is None:
            return
        k = self.labels.size
        for first, last in pairwise(even_cuts(self.starts, int(self.starts[-1]) * k // 2**20 + 1)):
            starts, allowed = self.starts[first : last + 1], self.mask(*self.starts[[first, last]])
            scores = Scores(k, 0, starts - starts[0], np.zeros(allowed.shape), None, None, {}, {})
            chain = chain_of(
                legal._replace(positions=allowed).applied_to(scores),
                self.labels,
                True,
                np.inf,
                None,
            )
            if impossible := chain.argmax().impossible:
                (token,) = impossible_sequence(chain, impossible[0]).conflict
                raise InvalidQuestion(
                    f"sentence {first + impossible[0]}, token {token}: "
                    "the labels break the constraints"
                )

    def mask(self, first: int, last: int) -> Bools:
        """The labels that some tokens may have."""
        starts = self.candidates.starts[first : last + 1]
        own = Ragged(starts, self.candidates.items[starts[0] : starts[-1]])
        mask = np.repeat(own.lengths()[:, None] == 0, self.labels.size, axis=1)
        mask[own.owners(), own.items] = True
        return mask


def read_examples(x: Any, y: Any, sample_weight: Any) -> tuple[Sentences, Gold]:
    sentences = Sentences.of(x)
    gold = read_gold(sentences.starts, y, sample_weight)
    return sentences if gold.weights.all() else sentences.only(gold.weights > 0.0), gold


def read_gold(starts: Ints, y: Any, sample_weight: Any) -> Gold:
    """A sentence of weight zero becomes empty: it shows nothing, not even its labels."""
    y = list(y) if isinstance(y, Iterator) else y
    given = Sentences.of(y, "y")
    check_aligned(Sentences(starts, []), given, "X", "y")
    weights = read_weights(sample_weight, len(given.starts) - 1)
    weights *= [row.weight if isinstance(row, WeightedLabels) else 1.0 for row in y]
    starts, items, _ = given if weights.all() else given.only(weights > 0.0)
    if any(issubclass(kind, list | Set) for kind in set(map(type, items))):
        rows = [item if isinstance(item, list | Set) else [item] for item in items]
        if not all(rows):
            raise InvalidQuestion(
                f"{place(starts, list(map(len, rows)).index(0))} has an empty list of labels"
            )
        owners = starts_of(np.array(list(map(len, rows))))
        items = list(chain.from_iterable(rows))
    else:
        owners = np.arange(len(items) + 1)
    try:
        names = [
            each.item() if isinstance(each, np.generic) else each for each in dict.fromkeys(items)
        ]
    except TypeError as error:
        raise InvalidQuestion(f"y holds something that cannot be a label ({error})") from None
    if not (names := [name for name in names if not is_missing(name)]):
        raise InvalidQuestion("there is no labelled token to learn from")
    with suppress(TypeError):  # labels of several types keep their order
        names = sorted(names)
    labels = Variable("label", names)
    codes = encode_sequence(labels, items, "y")
    return Gold(labels, starts, Ragged(owners, codes).where(codes < labels.size), weights)


def read_weights(sample_weight: Any, n_sentences: int) -> Floats:
    weights = (
        np.ones(n_sentences) if sample_weight is None else as_floats(sample_weight, "sample_weight")
    )
    if weights.shape != (n_sentences,) or not ((weights >= 0.0) & (weights < np.inf)).all():
        raise InvalidQuestion(
            "sample_weight needs a finite number, not negative, "
            f"for each of {n_sentences:,} sentences"
        )
    if n_sentences and not weights.any():
        raise InvalidQuestion("sample_weight is zero for every sentence")
    return weights


def check_aligned(one: Sentences, other: Sentences, name: str, other_name: str) -> None:
    lengths, others = np.diff(one.starts), np.diff(other.starts)
    if len(lengths) != len(others):
        raise InvalidQuestion(
            f"{name} has {len(lengths):,} sentences, but {other_name} has {len(others):,}"
        )
    if (differs := lengths != others).any():
        at = int(differs.argmax())
        raise InvalidQuestion(
            f"sentence {at} has {lengths[at]:,} tokens in {name}, "
            f"but {others[at]:,} in {other_name}"
        )
