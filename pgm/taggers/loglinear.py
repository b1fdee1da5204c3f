"""The CRF, and all that it shares with the MEMM."""

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np

from pgm.arguments import checked_amount, checked_count, checked_executor, checked_jobs
from pgm.cases.text import FilePath
from pgm.chains import constraints as rules
from pgm.documents import Document, Reader, check_keys
from pgm.engine.chain.single import BestPaths
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.variable import State, Variable
from pgm.limits import Memory
from pgm.results import FitReport
from pgm.runtime.ragged import Bools, Ints
from pgm.taggers.attributes.features import Features, Sentences
from pgm.taggers.attributes.templates import read_template
from pgm.taggers.evaluation import evaluate
from pgm.taggers.groups import EDGES, PAIRS, STATES, TRIPLES, entries_per_token, split
from pgm.taggers.semi.attributes import SegmentFeatures, SegmentReader
from pgm.taggers.semi.training import fit_segments
from pgm.taggers.semi.weights import LONGEST_SEGMENT, EntityChain, SegmentWeights, segment_run
from pgm.taggers.tagger import TAGGER_KEYS, Corpus, Scorer, Tagger
from pgm.taggers.training.descent import Training, step_scales
from pgm.taggers.training.gold import check_aligned, read_gold
from pgm.taggers.training.likelihood import Loss, Problem, Shard
from pgm.taggers.training.selection import Selection
from pgm.taggers.weights import Weights
from pgm.tuning import TUNING

_USUAL_ITERATIONS = 50
_LONGEST_SHORT = 1000  # tokens


class LogLinear(Tagger):
    # A tagger that 0.1 pickled lacks these.
    max_segment: int | None = None
    word_lists: Any = None
    segment_features: Any = None
    epsilon: float | None = None

    def __init__(
        self,
        c1: float | None = 0.0,
        c2: float | None = 1.0,
        markov_order: int = 1,
        *,
        max_segment: int | None = None,
        word_lists: Mapping[str, Iterable[str]] | None = None,
        segment_features: SegmentFeatures | None = None,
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
        epsilon: float | None = None,
        algorithm: str | None = "lbfgs",
        verbose: bool = False,
        max_memory: Memory = None,
        n_jobs: int | None = None,
        executor: Any = None,
    ) -> None:
        self.c1, self.c2, self.markov_order = c1, c2, markov_order
        self.max_segment, self.word_lists, self.segment_features = (
            max_segment,
            word_lists,
            segment_features,
        )
        self.template = template
        self.transition_attributes = transition_attributes
        self.min_freq = min_freq
        self.all_possible_states = all_possible_states
        self.all_possible_transitions = all_possible_transitions
        self.constraints, self.warm_start, self.algorithm = constraints, warm_start, algorithm
        self.max_iterations = max_iterations
        self.delta = delta
        self.period, self.epsilon = period, epsilon
        self.num_memories = num_memories
        self.verbose = verbose
        self.max_memory = max_memory
        self.n_jobs = n_jobs
        self.executor = executor

    def fit(
        self,
        X: Corpus,
        y: Corpus,
        sample_weight: Any = None,
        *,
        X_dev: Corpus | None = None,
        y_dev: Corpus | None = None,
    ) -> Self:
        """Learn from labelled sentences. A sentence of weight two counts as two of it.

        Held-out sentences change no weight: `dev_evaluation_` has their scores afterwards.
        """
        if (X_dev is None) != (y_dev is None):
            raise InvalidQuestion("X_dev and y_dev go together")
        if X_dev is not None and y_dev is not None:
            X_dev, y_dev = list(X_dev), list(y_dev)
            check_aligned(
                Sentences.of(X_dev, "X_dev"), Sentences.of(y_dev, "y_dev"), "X_dev", "y_dev"
            )
        self._learn(X, y, sample_weight)
        vars(self).pop("dev_evaluation_", None)
        if X_dev is not None and y_dev is not None:
            self.dev_evaluation_ = evaluate(y_dev, self.predict(X_dev))
            if self.verbose:
                print(self.dev_evaluation_, file=sys.stderr)
        return self

    def _setting(self, name: str) -> Any:
        """None stands for the default, as in sklearn-crfsuite."""
        return self.defaults()[name] if (value := getattr(self, name)) is None else value

    def _learn(self, X: Corpus, y: Corpus, sample_weight: Any) -> None:
        training = self._training()
        template = None if self.template is None else read_template(self.template)
        sees_tokens = self.word_lists is not None or self.segment_features is not None
        X = list(X) if sees_tokens and isinstance(X, Iterator) else X
        features, found, starts = Features.learnt(X, template, self._limits)
        gold = read_gold(starts, y, sample_weight)
        if not (is_used := gold.weights > 0.0).all():
            found = found.only(is_used.repeat(np.diff(starts)))
        legal = rules.read(gold.labels, self.constraints)
        gold.check_legal(legal)
        selection = Selection(
            self.markov_order,
            template is None or template.has_transitions,
            bool(self.all_possible_states),
            bool(self.all_possible_transitions),
            checked_amount(self._setting("min_freq"), "min_freq"),
            self._limits,
        )
        if self._has_segments(features):
            sentences = Sentences.of(X).only(is_used) if sees_tokens else Sentences(gold.starts, [])
            reader = SegmentReader(self.word_lists, self.segment_features, features.kind)
            others = self.max_segment or 1, selection, training, checked_executor(self.executor)
            self.learnt = fit_segments(sentences, features, found, gold, reader, *others)
            return
        keys, counts, squares = selection.weights(found, *self._roles(features), gold)
        problem = self._as_trained(Problem(keys, self.markov_order, found, gold, legal))
        loss = Loss(
            partial(Shard, problem, self._limits),
            gold.starts,
            len(counts),
            training.n_jobs,
            checked_executor(self.executor),
        )
        start = np.zeros(len(counts))
        del found, problem
        if self.warm_start and self.__sklearn_is_fitted__():
            start = self._of_tokens.carried_over(gold.labels, features, keys)
        loss.foresee(min(training.max_iterations, _USUAL_ITERATIONS))
        weights, report = training.run(loss, start, step_scales(counts, squares))
        values = split(weights, list(map(len, keys)))
        learnt = Weights(
            gold.labels, self.markov_order, features, keys, values, len(weights), report
        )
        self.learnt = learnt.without_zeros()

    def predict_single(self, sentence: Iterable[Any]) -> list[State]:
        """`predict` for one sentence."""
        if (
            type(sentence) is list
            and 0 < len(sentence) < _LONGEST_SHORT
            and (short := self._short())
        ):
            model = self.learnt
            if (path := short(model.tables(model.features.of_one(sentence))[0])) is not None:
                return list(map(model.labels.states.__getitem__, path.tolist()))
        return super().predict_single(sentence)

    def _short(self) -> BestPaths | None:
        """The short path for one sentence, if this model has one and its kernels are loaded."""
        model, constraints = self.learnt, self.constraints
        kept = vars(self).get("_short_path")
        if kept is None or kept[0] is not model or kept[1] is not constraints:
            is_plain = (
                self.kind == "crf"
                and isinstance(model, Weights)
                and model.order == 1
                and not len(model.keys[EDGES])
            )
            paths = (
                BestPaths(self.chain([])._arranged)
                if is_plain and isinstance(constraints, str | None)
                else None
            )
            kept = self._short_path = model, constraints, paths
        return (
            kept[2]
            if kept[2]
            and kept[2].are_ready
            and self.max_memory is None
            and TUNING.compiles is not False
            else None
        )

    def _read_learnt(self, document: Document, reader: Reader, labels: Variable) -> Any:
        kind = SegmentWeights if "max_segment" in document else Weights
        check_keys(document, [*TAGGER_KEYS, *kind.document_keys])
        return kind.from_document(document, reader, labels)

    def _has_segments(self, features: Features) -> bool:
        if self.max_segment is None:
            if self.word_lists is not None or self.segment_features is not None:
                raise InvalidQuestion("word_lists and segment_features need max_segment")
            return False
        if not 1 <= checked_count(self.max_segment, "max_segment") <= LONGEST_SEGMENT:
            raise InvalidQuestion(f"max_segment must be from 1 to {LONGEST_SEGMENT:,}")
        misfits = {
            "an MEMM": self.kind != "crf",
            "another markov_order": self.markov_order != 1,
            "attributes of transitions": self._roles(features)[1].any(),
            "constraints other than a scheme": not isinstance(self.constraints, str | None),
            "warm_start": self.warm_start,
        }
        if found := [name for name, is_there in misfits.items() if is_there]:
            raise InvalidQuestion(f"max_segment does not go with {found[0]}")
        return True

    def _chains(self, sentences: Sentences) -> tuple[Callable[[Ints, bool, int | None], Any], int]:
        if not isinstance(model := self.learnt, SegmentWeights):
            return super()._chains(sentences)
        roles, read_tokens = model.roles, model.tokens.features.reader(sentences)
        reader = SegmentReader(self.word_lists, self.segment_features, model.tokens.features.kind)
        number = model.segments.features.vocabulary.find

        def chain_for(starts: Ints, is_batch: bool, n_jobs: int | None) -> EntityChain:
            found = reader.read_all(sentences, starts[0], starts[-1], roles.max_length, number)
            scores = model.tokens.tables(read_tokens(starts))[0], *model.segments.tables(found)
            run = segment_run(roles, *scores, starts - starts[0], checked_jobs(n_jobs))
            return EntityChain(roles, run, is_batch, self.max_memory)

        return chain_for, roles.allowed.size

    @property
    def _of_tokens(self) -> Weights:
        weights: Weights = getattr(self.learnt, "tokens", self.learnt)
        return weights

    @property
    def _of_steps(self) -> Weights:
        weights: Weights = getattr(self.learnt, "segments", self.learnt)
        return weights

    def __sklearn_clone__(self) -> Self:
        """An executor cannot be copied, and no parameter is ever changed in place."""
        return type(self)(**self.get_params())

    def _as_trained(self, problem: Problem) -> Problem:
        return problem

    def _training(self) -> Training:
        # sklearn-crfsuite has the algorithm for its first argument.
        is_named_first = isinstance(self.c1, str) and self.c1.isalnum() and not self.c1.isdecimal()
        for algorithm in (self.algorithm, self.c1 if is_named_first else None):
            if algorithm not in ("lbfgs", None):
                raise InvalidQuestion(f"the one algorithm is 'lbfgs', not {algorithm!r}")
        if checked_count(self.markov_order, "markov_order") > 2:
            raise InvalidQuestion(f"markov_order must be 0, 1 or 2, not {self.markov_order}")
        period, memories = (
            checked_count(self._setting(each), each) for each in ("period", "num_memories")
        )
        if not (period and 0 < memories <= 100):
            raise InvalidQuestion("period must be at least 1, and num_memories from 1 to 100")
        return Training(
            0.0 if is_named_first else checked_amount(self._setting("c1"), "c1"),
            checked_amount(self._setting("c2"), "c2"),
            checked_count(
                2000 if self.max_iterations is None else self.max_iterations, "max_iterations"
            ),
            checked_amount(self._setting("delta"), "delta"),
            period,
            checked_amount(self.epsilon or 0.0, "epsilon"),
            memories,
            bool(self.verbose),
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
        return self._of_tokens.report

    @property
    def objective_(self) -> float:
        """The negative log-likelihood of the training data, summed, plus the penalties."""
        return (math.nan, *self.report_.history)[-1]

    @property
    def n_weights_(self) -> int:
        """How many weights were trained. Those that came out as zero are not kept."""
        return int(self._of_tokens.n_trained)

    @property
    def size_(self) -> int:
        """About how many bytes the saved model takes."""
        weights = self._of_tokens
        return 16 * sum(map(len, weights.keys)) + len(weights.features.vocabulary.names.text)

    @property
    def num_attributes_(self) -> int:
        """How many attributes have a weight."""
        return len(self._of_tokens.features.vocabulary)

    @property
    def attributes_(self) -> list[str]:
        """The names of the attributes that have a weight."""
        return list(self._of_tokens.features.attributes)

    @property
    def state_features_(self) -> dict[tuple[Any, ...], float]:
        """(attribute, label) -> weight."""
        return dict(self._of_tokens.named(STATES))

    @property
    def segment_features_(self) -> dict[tuple[Any, ...], float]:
        """(attribute, segment's label) -> weight, with `max_segment`."""
        return {} if self._of_steps is self._of_tokens else dict(self._of_steps.named(STATES))

    @property
    def transition_features_(self) -> dict[tuple[Any, ...], float]:
        """(label, next label) -> weight, and in order 2 the triples as well."""
        return {**self._of_steps.named(PAIRS), **self._of_steps.named(TRIPLES)}

    @property
    def edge_features_(self) -> dict[tuple[Any, ...], float]:
        """(attribute, previous label, label) -> weight, for transitions that see the input."""
        return dict(self._of_tokens.named(EDGES))


class CRF(LogLinear):
    """A conditional random field: log p(y | x) is a constant plus the weights that x and y use.

    Training minimises the summed negative log-likelihood + c1 * sum(abs(w)) + c2 * sum(w ** 2). A
    token is a word, a list or dict of features, or with `template` its columns. In `y`, a label may
    be a list of candidates, or None if it is unknown.

    With `max_segment` it is semi-Markov: whole entities up to that length have features too:
    their length, the `word_lists` that hold them, and `segment_features(sentence, start, stop)`.
    """

    kind = "crf"
