"""The CRF, and all that it shares with the MEMM."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from pgm.arguments import checked_amount, checked_count, checked_executor, checked_jobs
from pgm.cases.text import FilePath
from pgm.chains import constraints as rules
from pgm.documents import Document, Reader, check_keys
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.variable import Variable
from pgm.limits import Memory
from pgm.results import FitReport
from pgm.runtime.ragged import Bools
from pgm.taggers.attributes.features import Features, Sentences
from pgm.taggers.attributes.templates import read_template
from pgm.taggers.groups import EDGES, PAIRS, STATES, TRIPLES, entries_per_token, split
from pgm.taggers.tagger import TAGGER_KEYS, Corpus, Scorer, Tagger
from pgm.taggers.training.descent import Training, step_scales
from pgm.taggers.training.gold import read_examples
from pgm.taggers.training.likelihood import Loss, Problem
from pgm.taggers.training.selection import Selection
from pgm.taggers.weights import Weights

_USUAL_ITERATIONS = 50


class LogLinear(Tagger):
    def __init__(
        self,
        c1: float = 0.0,
        c2: float = 1.0,
        markov_order: int = 1,
        *,
        template: FilePath | None = None,
        transition_attributes: str | Iterable[str] = (),
        all_possible_states: bool = False,
        all_possible_transitions: bool = False,
        min_freq: float = 0,
        constraints: Any = None,
        warm_start: bool = False,
        max_iterations: int | None = None,
        delta: float = 4e-5,
        period: int = 10,
        num_memories: int = 12,
        algorithm: str = "lbfgs",
        verbose: bool = False,
        max_memory: Memory = None,
        n_jobs: int | None = None,
        executor: Any = None,
    ) -> None:
        self.c1, self.c2, self.markov_order = c1, c2, markov_order
        self.template = template
        self.transition_attributes = transition_attributes
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.constraints, self.warm_start, self.algorithm = constraints, warm_start, algorithm
        self.max_iterations = max_iterations
        self.delta = delta
        self.period = period
        self.num_memories = num_memories
        self.verbose = verbose
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.executor = executor

    def fit(self, X: Corpus, y: Corpus, sample_weight: Any = None) -> Self:
        """Learn from labelled sentences. A sentence of weight two counts as two of it."""
        training = self._training()
        template = None if self.template is None else read_template(self.template)
        sentences, gold = read_examples(X, y, sample_weight)
        legal = rules.read(gold.labels, self.constraints)
        gold.check_legal(legal)
        features, found = Features.learnt(sentences, template)
        selection = Selection(
            self.markov_order,
            template is None or template.has_transitions,
            self.all_possible_states,
            self.all_possible_transitions,
            checked_amount(self.min_freq, "min_freq"),
            self._limits,
        )
        keys, counts, squares = selection.weights(found, *self._roles(features), gold)
        problem = self._as_trained(Problem(keys, self.markov_order, found, gold, legal))
        loss = Loss(problem, self._limits, training.n_jobs, checked_executor(self.executor))
        start = np.zeros(len(counts))
        del found, problem
        if self.warm_start and self.__sklearn_is_fitted__():
            start = self.learnt.carried_over(gold.labels, features, keys)
        loss.foresee(min(training.max_iterations, _USUAL_ITERATIONS))
        weights, report = training.run(loss, start, step_scales(counts, squares))
        values = split(weights, list(map(len, keys)))
        learnt = Weights(
            gold.labels, self.markov_order, features, keys, values, len(weights), report
        )
        self.learnt = learnt.without_zeros()
        return self

    def _read_learnt(self, document: Document, reader: Reader, labels: Variable) -> Weights:
        check_keys(document, [*TAGGER_KEYS, *Weights.document_keys])
        return Weights.from_document(document, reader, labels)

    def __sklearn_clone__(self) -> Self:
        """An executor cannot be copied, and no parameter is ever changed in place."""
        return type(self)(**self.get_params())

    def _as_trained(self, problem: Problem) -> Problem:
        return problem

    def _training(self) -> Training:
        if self.algorithm not in ("lbfgs", None):
            raise InvalidQuestion(f"the one algorithm is 'lbfgs', not {self.algorithm!r}")
        if checked_count(self.markov_order, "markov_order") > 2:
            raise InvalidQuestion(f"markov_order must be 0, 1 or 2, not {self.markov_order}")
        if not (
            checked_count(self.period, "period")
            and 0 < checked_count(self.num_memories, "num_memories") <= 100
        ):
            raise InvalidQuestion("period must be at least 1, and num_memories from 1 to 100")
        return Training(
            checked_amount(self.c1, "c1"),
            checked_amount(self.c2, "c2"),
            checked_count(
                2000 if self.max_iterations is None else self.max_iterations, "max_iterations"
            ),
            checked_amount(self.delta, "delta"),
            self.period,
            self.num_memories,
            self.verbose,
            checked_jobs(self.n_jobs),
        )

    def _roles(self, features: Features) -> tuple[Bools, Bools]:
        """Which attributes have weights for a label, and which for a pair of labels."""
        given = self.transition_attributes
        prefixes = (
            (given,)
            if isinstance(given, str)
            else tuple(given)
            if isinstance(given, Iterable)
            else (given,)
        )
        has_b_lines = features.template and any(
            line.texts[0].startswith("B") for line in features.template.lines
        )
        for_edges = (
            features.starting_with("B")
            if has_b_lines
            else np.zeros(len(features.vocabulary), np.bool_)
        )
        for_states = ~for_edges
        for prefix in prefixes:
            if not isinstance(prefix, str) or not (chosen := features.starting_with(prefix)).any():
                raise InvalidModel(
                    "transition_attributes are the starts of names, "
                    f"but no name starts with {prefix!r}"
                )
            for_edges |= chosen
        return for_states, for_edges

    def _scorer(self, sentences: Sentences) -> tuple[Scorer, int]:
        model: Weights = self.learnt
        read = model.features.reader(sentences)
        return lambda starts: model.scores(
            read(starts), starts - starts[0]
        ), self._entries_per_token()

    def _entries_per_token(self) -> int:
        return entries_per_token(
            self.learnt.labels.size, self.learnt.order, len(self.learnt.keys[EDGES]) > 0
        )

    @property
    def report_(self) -> FitReport:
        """The objective after each iteration as `history`, and whether training `converged`."""
        report: FitReport = self.learnt.report
        return report

    @property
    def objective_(self) -> float:
        """The negative log-likelihood of the training data, summed, plus the penalties."""
        return self.report_.history[-1]

    @property
    def n_weights_(self) -> int:
        """How many weights were trained. Those that came out as zero are not kept."""
        return int(self.learnt.n_trained)

    @property
    def size_(self) -> int:
        """About how many bytes the saved model takes."""
        return int(
            16 * sum(map(len, self.learnt.keys)) + len(self.learnt.features.vocabulary.names.text)
        )

    @property
    def attributes_(self) -> list[str]:
        """The names of the attributes that have a weight."""
        return list(self.learnt.features.attributes)

    @property
    def state_features_(self) -> dict[tuple[Any, ...], float]:
        """(attribute, label) -> weight."""
        return dict(self.learnt.named(STATES))

    @property
    def transition_features_(self) -> dict[tuple[Any, ...], float]:
        """(label, next label) -> weight, and in order 2 the triples as well."""
        return {**self.learnt.named(PAIRS), **self.learnt.named(TRIPLES)}

    @property
    def edge_features_(self) -> dict[tuple[Any, ...], float]:
        """(attribute, previous label, label) -> weight, for transitions that see the input."""
        return dict(self.learnt.named(EDGES))


class CRF(LogLinear):
    """A conditional random field: log p(y | x) is a constant plus the weights that x and y use.

    Training minimises the summed negative log-likelihood + c1 * sum(abs(w)) + c2 * sum(w ** 2). A
    token is a word, a list or dict of features, or with `template` its columns. In `y`, a label may
    be a list of candidates, or None if it is unknown.
    """

    kind = "crf"
