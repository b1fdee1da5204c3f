"""Fitting an HMM: its options, and where it starts."""

from collections.abc import Iterable, Iterator, Mapping
from itertools import count, islice, repeat
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from pgm.arguments import checked_count, checked_jobs
from pgm.chains.emissions import KINDS, Emissions, Independent
from pgm.chains.emissions.gaussian import checked_covariance
from pgm.chains.emissions.independent import columns_of
from pgm.chains.emissions.kind import Rules
from pgm.chains.hmm import HMM
from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.checks import as_floats
from pgm.factors.coding import Marks, Missing, as_column
from pgm.factors.variable import State, Variable, repeated
from pgm.learn.baum_welch import Data
from pgm.learn.em import Settings, run_em
from pgm.learn.knowledge import Knowledge
from pgm.learn.observations import checked_kind, kind_of
from pgm.limits import Memory
from pgm.results import FitReport

_USUAL_STARTS, _TRIAL_ITERATIONS = 8, 25


class HMMOptions(NamedTuple):
    labels: Any
    emissions: Any
    covariance: str | None
    variance_floor: Any
    n_components: int | None
    max_duration: int | None
    n_starts: int | None


def fit_hmm(
    model: HMM | int | Iterable[State],
    x: Any,
    lengths: ArrayLike | None,
    settings: Settings,
    knowledge: Knowledge,
    options: HMMOptions,
    missing: Missing,
    max_memory: Memory,
) -> HMM:
    x = x if hasattr(x, "__len__") else as_column(x, "the observations")
    if not len(x):
        raise InvalidQuestion("there are no observations to fit to")
    if not isinstance(model, HMM | int | np.integer | Iterable):
        raise InvalidModel(
            "fit takes a model, or the number or names of an HMM's states, "
            f"not a {type(model).__name__}"
        )
    hidden = model.hidden if isinstance(model, HMM) else Variable("state", model)
    rules = _rules(hidden, settings, knowledge, options)
    if isinstance(model, HMM):
        _check_agrees(model, options)
        starts, rules = (
            [model.with_options(missing, max_memory)],
            rules._replace(n_jobs=checked_jobs(model.settings["n_jobs"])),
        )
    else:
        if rules.fixed and not (
            isinstance(options.emissions, Emissions) and rules.fixed.isdisjoint(_OF_THE_CHAIN)
        ):
            raise InvalidQuestion(
                "fixed= keeps a model's own numbers, so it needs an HMM to start from"
            )
        n_starts = _positive(options.n_starts, "n_starts") or _USUAL_STARTS
        need = 40.0 * n_starts * hidden.size**2
        settings.limits.check_bytes(need, f"fitting {hidden.size:,} states", "or fit fewer")
        marks = Marks.in_sequences(missing)
        guesses = _guesses(
            x, options.emissions, marks, lengths is not None, hidden, settings.random, rules
        )
        others = {"missing": missing, "max_memory": max_memory}
        longest = _positive(options.max_duration, "max_duration")
        starts = list(
            _random_hmms(hidden, list(islice(guesses, n_starts)), longest, settings.random, others)
        )
    _check_taken(starts[0], rules)
    starts = [
        each.with_parameters(
            each.start, each.moves, each.emitter.obeying(rules, hidden.size), each.durations
        )
        for each in starts
    ]
    fitted, report = _best_from(
        starts, Data(starts[0], x, lengths, options.labels, settings, rules), settings
    )
    n_distinct = hidden.size - sum(len(group) - 1 for group in rules.tied)
    fitted.report, fitted.n_fitted = report, _n_free(starts[0], rules, n_distinct)
    return fitted


_OF_THE_CHAIN = frozenset(["start", "transitions", "durations"])


def _n_free(hmm: HMM, rules: Rules, n_distinct: int) -> int | None:
    try:
        return hmm.n_free(rules.fixed, n_distinct)
    except InvalidModel:  # a user's emissions that do not show their parameters
        return None


def _best_from(starts: list[HMM], data: Data, settings: Settings) -> tuple[HMM, FitReport]:
    if data.is_labelled and starts[0].emitter.is_fitted_by_counting:
        fitted = data.counted(starts[0])
        return fitted, FitReport((data.step(fitted)[1],), True)
    starts = [data.counted(each) for each in starts[:1]] if data.is_labelled else starts
    least_gain = settings.least_gain(data.n_positions)
    n_trial_steps = len(starts) * _TRIAL_ITERATIONS if starts[1:] else 0
    data.foresee(starts[0], n_trial_steps + settings.max_iterations * (least_gain is None))
    if len(starts) > 1:
        trials = [run_em(data.step, start, _TRIAL_ITERATIONS, least_gain) for start in starts]
        starts = [max(trials, key=lambda trial: trial[1].history[-1])[0]]
    return run_em(data.step, starts[0], settings.max_iterations, least_gain)


def _positive(value: int | None, name: str) -> int | None:
    if value is not None and not checked_count(value, name):
        raise InvalidQuestion(f"{name} must be at least 1")
    return value


def _rules(
    hidden: Variable, settings: Settings, knowledge: Knowledge, options: HMMOptions
) -> Rules:
    fixed = Knowledge(knowledge.fixed).resolved(str)[0]
    groups = [] if knowledge.tied is None else knowledge.tied
    if isinstance(groups, str) or not all(
        isinstance(each, list | tuple | set | range | np.ndarray) for each in groups
    ):
        raise InvalidQuestion(f"tied is a list of lists of states, not {groups!r:.80}")
    tied = [list(map(hidden.index, group)) for group in groups if len(group)]
    if len(set(listed := [each for group in tied for each in group])) < len(listed):
        raise InvalidQuestion(
            f"the state {repeated([hidden.states[each] for each in listed])!r} is tied more than "
            "once"
        )
    if tied and "emissions" in fixed:
        raise InvalidQuestion("tied states share their emissions, so those cannot be fixed")
    floor = (
        None
        if options.variance_floor is None
        else as_floats(options.variance_floor, "variance_floor")
    )
    if floor is not None and not ((floor > 0.0) & (floor < np.inf)).all():
        raise InvalidQuestion(f"variance_floor must be finite and above zero, not {floor}")
    kind, n_components = (
        checked_covariance(options.covariance),
        _positive(options.n_components, "n_components"),
    )
    if {"emissions", "variances"} & set(fixed) and (kind or floor is not None):
        raise InvalidQuestion(
            "covariance and variance_floor have no effect on variances that are fixed"
        )
    return Rules(settings.pseudocount, frozenset(fixed), tuple(tied), floor, kind, n_components)


def _check_agrees(hmm: HMM, options: HMMOptions) -> None:
    if options.n_starts not in (None, 1) or options.max_duration is not None:
        raise InvalidQuestion(
            "n_starts and max_duration are for a fit from a number of states; "
            "an HMM is its own start"
        )
    if options.emissions is not None and not (
        isinstance(options.emissions, str) and checked_kind(options.emissions) == hmm.emitter.kind
    ):
        raise InvalidQuestion(
            f"emissions is {options.emissions!r:.60}, but the HMM has its own, of another kind"
        )


def _check_taken(hmm: HMM, rules: Rules) -> None:
    taken = hmm.emitter.takes()
    settings = {
        name: getattr(rules, name) for name in ("covariance", "variance_floor", "n_components")
    }
    if unused := [
        name for name, value in settings.items() if value is not None and name not in taken
    ]:
        raise InvalidQuestion(f"{listing(unused)} has no effect on these emissions")
    names = {
        "start",
        "transitions",
        "emissions",
        *(["durations"] * (hmm.durations is not None)),
    } | (taken - settings.keys())
    if unknown := sorted(rules.fixed - names):
        raise InvalidQuestion(f"fixed may name {listing(sorted(names))}, but not {unknown[0]!r}")


def _guesses(
    x: Any,
    emissions: Any,
    marks: Marks,
    has_lengths: bool,
    hidden: Variable,
    random: np.random.Generator,
    rules: Rules,
) -> Iterator[Emissions]:
    """From a kind's name, emissions to start from, or a list or dict of those for tracks."""
    if isinstance(emissions, Emissions):
        return repeat(emissions)
    if not isinstance(emissions, list | tuple | Mapping) or not emissions:
        kind = kind_of(x, checked_kind(emissions), marks, has_lengths)
        return KINDS[kind].guesses(x, marks, hidden, random, rules)
    names = list(emissions) if isinstance(emissions, Mapping) else None
    kinds = list(emissions.values() if isinstance(emissions, Mapping) else emissions)
    columns = columns_of(x, names, [getattr(each, "width", 1) for each in kinds])
    own = [
        _guesses(column, kind, marks, True, hidden, random, rules)
        for column, kind in zip(columns, kinds, strict=True)
    ]
    tracks = (list(map(next, own)) for _ in count())
    return (
        Independent(each if names is None else dict(zip(names, each, strict=True)))
        for each in tracks
    )


def _random_hmms(
    hidden: Variable,
    guesses: list[Emissions],
    longest: int | None,
    random: np.random.Generator,
    options: Any,
) -> Iterator[HMM]:
    """Every other one is sticky, since states tend either to last or to take turns.

    With durations, those alone say how long a state lasts.
    """
    k = hidden.size
    for turn, emissions in enumerate(guesses):
        weights = random.uniform(0.5, 1.0, (k, k)) + 2 * k * np.eye(k) * (turn % 2 == 0)
        if longest is not None and k > 1:
            np.fill_diagonal(weights, 0.0)
        durations = None if longest is None else np.full((k, longest), 1 / longest)
        transitions = weights / weights.sum(axis=1, keepdims=True)
        yield HMM(
            np.full(k, 1 / k),
            transitions,
            emissions,
            None,
            hidden.states,
            durations=durations,
            **options,
        )
