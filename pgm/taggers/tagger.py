"""What every tagger does with its chains."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from itertools import pairwise
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from pgm.arguments import checked_jobs
from pgm.chains import constraints as rules
from pgm.chains.chain import MOST_TABLE_COPIES, Chain, chain_of
from pgm.chains.constraints import Constraints
from pgm.chains.scores import Scores
from pgm.chains.sequences import refuse_impossible
from pgm.documents import HEADING, Document, Reader, Spelling, headed, labels_in
from pgm.errors import ImpossibleEvidence, InvalidQuestion
from pgm.factors.variable import State, Variable
from pgm.learn.estimator import Estimator
from pgm.limits import Limits, Memory, read_limits
from pgm.runtime.machine import n_cores
from pgm.runtime.ragged import Ints
from pgm.runtime.threads import map_in_threads
from pgm.taggers.attributes.features import Sentences
from pgm.taggers.attributes.occurrences import blocks_of
from pgm.taggers.evaluation import flat_accuracy_score

T = TypeVar("T")
Corpus = Iterable[Iterable[Any]]
# From where some sentences start among the tokens, to their scores.
Scorer = Callable[[Ints], Scores]

DECODERS: dict[str, Callable[[Chain], Any]] = {
    "viterbi": lambda chain: chain.argmax().assignment,
    "marginal": lambda chain: chain.marginal_decode(),
}
TAGGER_KEYS = [*HEADING, "labels", "column", "parameters"]


class Tagger(Estimator, ABC):
    """`X` is a list of sentences, each a list of tokens. `y` has their labels, shaped alike."""

    kind: ClassVar[str]  # of its documents
    constraints: Any
    max_memory: Memory
    n_jobs: int | None
    column: str | int | None = (
        None  # where `pgm train` found the labels: a name in CoNLL-U, or else a number
    )

    @abstractmethod
    def fit(self, X: Corpus, y: Corpus, sample_weight: Any = None) -> Self:
        """Learn from labelled sentences. A sentence of weight two counts as two of it."""

    @abstractmethod
    def _scorer(self, sentences: Sentences) -> tuple[Scorer, int]:
        """Also how many entries a token takes in the chain's tables."""

    @abstractmethod
    def _read_learnt(self, document: Document, reader: Reader, labels: Variable) -> Any: ...

    def learnt_document(self, spell: Spelling, **more: Any) -> Document:
        heading = {"kind": self.kind, "labels": spell(self.learnt.labels.states)}
        return headed(heading | more | self.learnt.as_document())

    def learn_from(self, document: Document, reader: Reader) -> None:
        labels = Variable("label", labels_in(document["labels"]))
        self.learnt = self._read_learnt(document, reader, labels)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(vars(self))
        state.pop("_short_path", None)
        if "executor" in state:
            state["executor"] = None
        if "_learnt" in state:
            state["_learnt"] = self.learnt_document(list)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if (document := state.get("_learnt")) is not None:
            if not isinstance(document, dict):  # release 0.1 pickled the objects themselves
                document = self.learnt_document(list)
            reader = Reader("the pickle")
            reader.check_heading(document, [self.kind])
            self.learn_from(document, reader)

    @property
    def learnt(self) -> Any:
        if "_learnt" not in vars(self):
            raise NotFitted(
                f"this {type(self).__name__} has not learnt anything yet; call fit first"
            )
        return vars(self)["_learnt"]

    @learnt.setter
    def learnt(self, model: Any) -> None:
        self._learnt = model

    def __sklearn_is_fitted__(self) -> bool:
        return "_learnt" in vars(self)

    @property
    def classes_(self) -> list[State]:
        """The labels, in the order of a chain's columns."""
        return list(self.learnt.labels.states)

    def chain(self, sentence: Iterable[Any]) -> Any:
        """One sentence's chain, for its k best paths, entity probabilities or samples."""
        sentences = Sentences.of([sentence])
        chain_for, width = self._chains(sentences)
        blocks_of(sentences.starts, width, self._limits)
        return chain_for(sentences.starts, False, self.n_jobs)

    def _chains(self, sentences: Sentences) -> tuple[Callable[[Ints, bool, int | None], Any], int]:
        """As `_scorer`, but the function gives a chain, which may be a batch, on some threads."""
        scorer, width = self._scorer(sentences)
        return lambda starts, *others: self._chain(scorer(starts), *others), width

    def answers(self, X: Corpus, question: Callable[[Chain], T]) -> list[T]:
        """Ask each of the batches into which the sentences are cut, on all cores."""
        sentences = Sentences.of(X)
        chain_for, width = self._chains(sentences)
        spans = list(pairwise(blocks_of(sentences.starts, width, self._limits)))

        def answer(span: tuple[int, int]) -> T:
            starts = sentences.starts[span[0] : span[1] + 1]
            chain = chain_for(starts, True, 1 if len(spans) > 1 else self.n_jobs)
            refuse_impossible(chain, lambda sentence: _no_legal_labels(span[0] + sentence))
            return question(chain)

        # Each thread makes its own copies of the chain's tables.
        n_that_fit = self._limits.memory // (
            MOST_TABLE_COPIES * 8 * 2 * width * self.learnt.labels.size
        )
        n_threads = (
            max(1, int(min(checked_jobs(self.n_jobs) or n_cores(), n_that_fit))) if spans[1:] else 1
        )
        return map_in_threads(answer, spans, n_threads)

    def predict(self, X: Corpus, decoder: str = "viterbi") -> list[list[State]]:
        """Each sentence's likeliest labels; by `decoder="marginal"`, the fewest expected errors."""
        if decoder not in DECODERS:
            raise InvalidQuestion(f"the decoder is 'viterbi' or 'marginal', not {decoder!r}")
        batches = self.answers(
            X, lambda chain: by_sentence(chain, DECODERS[decoder](chain).tolist())
        )
        return Predictions(labels for batch in batches for labels in batch)

    def predict_marginals(self, X: Corpus) -> list[list[dict[State, float]]]:
        """For each token of each sentence, the probability of every label."""

        def as_dicts(chain: Chain) -> list[list[dict[State, float]]]:
            labels, rows = chain.labels, chain.marginals().tolist()
            dicts = [dict(zip(labels, row)) for row in rows]  # noqa: B905
            return by_sentence(chain, dicts)

        return Predictions(sentence for batch in self.answers(X, as_dicts) for sentence in batch)

    def predict_single(self, sentence: Iterable[Any]) -> list[State]:
        """`predict` for one sentence."""
        return self.predict([sentence])[0]

    def predict_marginals_single(self, sentence: Iterable[Any]) -> list[dict[State, float]]:
        """`predict_marginals` for one sentence."""
        return self.predict_marginals([sentence])[0]

    def score(self, X: Corpus, y: Corpus, sample_weight: Any = None) -> float:
        """The share of tokens that `predict` gets right."""
        return flat_accuracy_score(y, self.predict(X), sample_weight)

    @property
    def _limits(self) -> Limits:
        return read_limits(self.max_memory)

    def _chain(self, scores: Scores, is_batch: bool, n_jobs: int | None) -> Chain:
        labels = self.learnt.labels
        legal = None if self.constraints is None else rules.read(labels, self.constraints)
        return chain_of(
            self._constrained(scores, legal), labels, is_batch, self.max_memory, n_jobs, legal
        )

    def _constrained(self, scores: Scores, legal: Constraints | None) -> Scores:
        return scores if legal is None else legal.applied_to(scores)


class Predictions(list[Any]):
    """To NumPy it has an item a sentence, as scikit-learn's `cross_val_predict` needs."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return (
            np.fromiter(self, object, len(self))
            if dtype in (None, object)
            else np.array(list(self), dtype)
        )


class NotFitted(InvalidQuestion, AttributeError):
    """An AttributeError too, so that `hasattr(tagger, "classes_")` works as in scikit-learn."""


def _no_legal_labels(sentence: int) -> ImpossibleEvidence:
    return ImpossibleEvidence(f"the constraints allow no labels for sentence {sentence}")


def by_sentence(chain: Chain, items: list[T]) -> list[list[T]]:
    return [items[start:stop] for start, stop in pairwise([0, *np.cumsum(chain.lengths).tolist()])]
