"""Why a posterior is what it is: the entries and the findings behind it."""

import math
from typing import NamedTuple

import numpy as np

from pgm.engine.evidence import NO_EVIDENCE, Evidence, Likelihoods
from pgm.errors import InvalidQuestion, listing
from pgm.factors.display import as_html, columns
from pgm.factors.variable import Name
from pgm.inference.batches import Batch
from pgm.inference.conflicts import describe_finding
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.rows import EvidenceRows
from pgm.inference.questions.marginals import MarginalsQuestion
from pgm.inference.questions.sensitivity import OutsidesQuestion, Sensitivity
from pgm.inference.solver import Solver
from pgm.runtime.ragged import Floats, Ragged, ints

_LEAST_CONFLICT = math.log(2.0)


def checked_event(network: Network, event: Evidence, evidence: Evidence) -> str:
    """In words, with the evidence's variables after a bar."""
    variables = [*event.hard, *event.soft]
    if not variables:
        raise InvalidQuestion("an event needs a state, or a set of them, for at least one variable")
    if both := [each for each in variables if each in evidence.hard]:
        raise InvalidQuestion(
            f"{listing(network.named(both))} cannot be both asked about and given"
        )
    words = ", ".join(describe_finding(network, event, each) for each in variables)
    return f"{words} | evidence" if evidence.hard or evidence.soft else words


def _joined(one: Evidence, other: Evidence) -> Evidence:
    soft = {each: logs + other.soft.get(each, 0.0) for each, logs in one.soft.items()}
    return Evidence(one.hard | other.hard, {**other.soft, **soft})


def sensitivity(solver: Solver, event: Evidence, evidence: Evidence) -> Sensitivity:
    network, words = solver.network, checked_event(solver.network, event, evidence)
    asked, starts = tuple(sorted([*event.hard, *event.soft])), network.stored.starts
    totals, outsides = [], []
    for own in (evidence, _joined(event, evidence)):
        run_for = solver.run_if_possible if own is evidence else solver.run
        with run_for(OutsidesQuestion.about(asked, own), own) as run:
            totals.append(run.log_total + own.log_constant)
            places, tables = (
                run.plan.unsliced.stored_places(network.stored, own.states),
                run.plan.task.tables,
            )
            outsides.append(np.zeros(starts[-2]))
            with np.errstate(over="ignore"):
                outsides[-1][places] = np.exp(
                    run.results[: len(places)] + (own.log_constant - totals[0])
                )
    is_plain = tables < network.n_factors
    tables = tables[is_plain & ~np.isin(tables, list(network.expanded))]
    places = Ragged(starts, starts).positions(tables).items
    posterior = min(math.exp(totals[1] - totals[0]), 1.0)
    return Sensitivity(network, words, posterior, tables, [each[places] for each in outsides[::-1]])


class Finding(NamedTuple):
    """What one observation or likelihood does, given all the others.

    `weight` is what it adds to the event's log odds, and `without` the posterior without it.
    `conflict` is the log of how much less likely the others make it than it was beforehand.
    """

    label: str
    weight: float
    without: float
    conflict: float


class Findings(dict[Name, Finding]):
    """A dict with what each finding does to a `posterior`, the weightiest first.

    `conflict` is the log of how much less likely the findings are together than if they were
    independent. Above zero, they pull different ways.
    """

    event: str
    posterior: float
    conflict: float

    @property
    def conflicting(self) -> list[Name]:
        """Those that the others make at most half as likely as they were, the worst first."""
        names = sorted(self, key=lambda name: -self[name].conflict)
        return [name for name in names if self[name].conflict >= _LEAST_CONFLICT]

    def rows(self) -> list[list[str]]:
        conflicting = set(self.conflicting)
        return [["finding", "weight", "without it", ""]] + [
            [
                each.label,
                f"{each.weight:+.4g}",
                f"{each.without:.6g}",
                "conflicts with the rest" * (name in conflicting),
            ]
            for name, each in self.items()
        ]

    @property
    def heading(self) -> str:
        return f"P({self.event}) = {self.posterior:.6g}"

    def __repr__(self) -> str:
        return f"{self.heading}\n{columns(self.rows())}"

    def _repr_html_(self) -> str:
        return as_html(self.heading, self.rows())


def explain(solver: Solver, event: Evidence, evidence: Evidence) -> Findings:
    network, found = solver.network, Findings()
    found.event = checked_event(network, event, evidence)
    variables = sorted({*evidence.hard, *evidence.soft})
    holds, fails = _with_each_left_out(solver, event, evidence, variables)
    totals = np.logaddexp(holds, fails)
    if totals[-1] == -np.inf:
        raise solver.impossible(evidence, 0.0)
    with np.errstate(invalid="ignore"):  # an event that is certain either way
        weights = np.nan_to_num(
            (holds - fails)[-1] - (holds - fails), posinf=np.inf, neginf=-np.inf
        )
    posteriors, priors = np.exp(holds - totals).tolist(), _log_priors(solver, evidence, variables)
    conflicts = (priors - (totals[-1] - totals[:-1])).tolist()
    for place in np.argsort(-abs(weights[:-1]), kind="stable").tolist():
        label = describe_finding(network, evidence, variables[place])
        finding = Finding(label, float(weights[place]), posteriors[place], conflicts[place])
        found[network.variables[variables[place]].name] = finding
    found.posterior = posteriors[-1]
    found.conflict = float(priors.sum() - (totals[-1] - solver.log_partition(NO_EVIDENCE)))
    return found


def _with_each_left_out(
    solver: Solver, event: Evidence, evidence: Evidence, variables: list[int]
) -> tuple[Floats, Floats]:
    """The log weights of the event and of its opposite, without each finding and then with all.

    They are one batch. The event fails in a way for each of its variables, that being the first to
    fail, so nothing is subtracted.
    """
    network, sizes = solver.network, solver.network.skeleton.sizes
    asked = [*event.hard, *event.soft]
    left_out = np.repeat([*variables, -1], len(asked) + 1)
    first_to_fail = np.tile(np.arange(len(asked) + 1), len(variables) + 1)
    states = {
        each: np.where(left_out == each, sizes[each], at) for each, at in evidence.hard.items()
    }
    logs = {
        each: np.where(left_out[:, None] == each, 0.0, own) for each, own in evidence.soft.items()
    }
    priors, starts = network.conditioned_on(event).log_priors(), network.state_starts
    for place, each in enumerate(asked):
        fits = priors[starts[each] : starts[each + 1]] == 0.0
        is_allowed = np.where(
            (first_to_fail == place)[:, None], ~fits, fits | (first_to_fail < place)[:, None]
        )
        logs[each] = logs.get(each, 0.0) + np.where(is_allowed, 0.0, -np.inf)
    weighted = ints(sorted(logs))
    by_row = Likelihoods(weighted, sizes[weighted], np.hstack([logs[each] for each in weighted]))
    rows = EvidenceRows(sizes, len(left_out), NO_EVIDENCE, states, by_row)
    totals = Batch(solver, None, rows).log_partitions().reshape(-1, len(asked) + 1)
    return totals[:, -1], np.logaddexp.reduce(totals[:, :-1], axis=1)


def _log_priors(solver: Solver, evidence: Evidence, variables: list[int]) -> Floats:
    """Of each finding by itself."""
    question = MarginalsQuestion.about(tuple(variables), NO_EVIDENCE)
    marginals = solver.marginals(question, NO_EVIDENCE).values()
    logs = []
    for variable, marginal in zip(variables, marginals, strict=True):
        terms = marginal.log_values + evidence.soft.get(variable, 0.0)
        logs.append(
            terms[evidence.hard[variable]]
            if variable in evidence.hard
            else np.logaddexp.reduce(terms)
        )
    return np.array(logs)
