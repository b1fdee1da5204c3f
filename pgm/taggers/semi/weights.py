"""What a semi-Markov CRF has learnt, and the chain that it makes of some sentences."""

from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, Self

import numpy as np
from numpy.typing import NDArray

from pgm.arguments import checked_count, seeded
from pgm.chains.chain import Chain
from pgm.chains.entities import marks_ends
from pgm.chains.sequences import Sequences
from pgm.documents import Document, Reader, check_keys
from pgm.engine.numerics import log_mask
from pgm.engine.segments.segment_run import SegmentRun, SegmentScores
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.variable import Variable
from pgm.limits import Memory
from pgm.results import Explanation, PathExplanation
from pgm.runtime.ragged import Floats, Ints
from pgm.taggers.semi.roles import Roles
from pgm.taggers.weights import Weights

LONGEST_SEGMENT = 1000


@dataclass
class SegmentWeights:
    roles: Roles
    tokens: Weights  # of order 0
    segments: Weights  # of order 1

    document_keys: ClassVar = ("max_segment", "long_kinds", "of_segments", *Weights.document_keys)

    @property
    def labels(self) -> Variable:
        return self.roles.labels

    def as_document(self) -> Document:
        own = {"max_segment": self.roles.max_length, "long_kinds": self.roles.long_kinds}
        return own | self.tokens.as_document() | {"of_segments": self.segments.as_document()}

    @classmethod
    def from_document(cls, document: Document, reader: Reader, labels: Variable) -> Self:
        longest, long_kinds = (
            document["max_segment"],
            reader.array(document["long_kinds"], np.int64),
        )
        if type(longest) is not int or not 1 <= longest <= LONGEST_SEGMENT:
            raise InvalidModel(f"max_segment is a whole number from 1 to {LONGEST_SEGMENT:,}")
        if not set(long_kinds.tolist()) <= set(range(len(Roles(labels, 1, []).kinds.names))):
            raise InvalidModel("long_kinds must be numbers of kinds of entity")
        check_keys(document["of_segments"], list(Weights.document_keys))
        roles = Roles(labels, longest, long_kinds.tolist())
        tokens = Weights.from_document(document, reader, roles.of_tokens)
        segments = Weights.from_document(document["of_segments"], reader, roles.of_segments)
        if (tokens.order, segments.order) != (0, 1):
            raise InvalidModel("the weights of tokens have the order 0, and those of segments 1")
        return cls(roles, tokens, segments)


def segment_run(
    roles: Roles,
    by_role: Floats,
    by_segment: Floats,
    pairs: Floats,
    starts: Ints,
    n_jobs: int | None,
) -> SegmentRun:
    """`by_segment` is written to."""
    segments = by_segment.reshape(len(by_role), *roles.allowed.shape)
    roles.add_tokens(by_role, segments)
    segments += log_mask(roles.allowed)
    steps, start, stop = map(log_mask, roles.legal)
    return SegmentRun(
        SegmentScores(segments, pairs.reshape(steps.shape) + steps, start, stop), starts, n_jobs
    )


class EntityChain(Sequences):
    """A chain of segments that answers in a tagger's own labels, as a `Chain` does."""

    def __init__(self, roles: Roles, run: SegmentRun, is_batch: bool, max_memory: Memory) -> None:
        self._roles, self._run = roles, run
        self._take(roles.labels, is_batch, max_memory, None)

    @property
    def _starts(self) -> Ints:
        return self._run.starts

    def log_partition(self) -> Any:
        return self._per_sequence(self._run.totals)

    def argmax(self) -> PathExplanation:
        labels, is_first, totals = self._run.best_paths()
        self._check_possible(totals)
        path = self._decoded(self._roles.spelt[self._roles.of_path(labels, is_first)], totals)
        return Explanation(path, self._per_sequence(totals), self.log_partition, cuts=self._starts)

    def sample(self, n: int, seed: int | np.random.Generator | None = None) -> NDArray[Any]:
        self._limits.check_bytes(
            64.0 * checked_count(n, "n") * len(self), "these samples", "or draw fewer"
        )
        self._check_possible(self._run.totals)
        roles = self._roles.of_path(*self._run.samples(n, seeded(seed)))
        return self._decoded(self._roles.spelt[roles], self._run.totals)

    def marginals(self) -> Floats:
        self._check_possible(self._run.totals)
        by_label = np.zeros((self._labels.size + 1, len(self)))  # the last is for roles without one
        np.add.at(by_label, self._roles.spelt, self._roles.token_uses(self._run.uses().segments).T)
        return np.ascontiguousarray(by_label[:-1].T)

    def marginal_decode(self) -> NDArray[Any]:
        kinds = self._roles.kinds
        gains = Chain(
            self.marginals(), None, lengths=self.lengths, labels=self.labels, markov_order=0
        )
        if kinds.has_scheme and any(tag.letter == "B" for tag in kinds.tags):
            gains = gains.constrain("BIOES" if marks_ends(kinds.tags) else "IOB2")
        return gains.argmax().assignment

    def entity_probability(self, start: int, stop: int, kind: str) -> float:
        longest, end = self._roles.max_length, self._starts[-1]
        if not 0 <= start < stop <= min(start + longest, end):
            raise InvalidQuestion(
                f"the positions from {start} up to {stop} are no segment of up to {longest}"
            )
        label = 1 + Variable("kind", self._roles.kinds.names).index(kind)
        return float(self._run.uses().segments[start, stop - start - 1, label])

    def top_k(self, k: int) -> NoReturn:
        raise InvalidQuestion(
            "a tagger with max_segment gives the best path and samples, but no k best"
        )
