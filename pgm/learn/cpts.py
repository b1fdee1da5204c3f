"""Fitting a DGM's tables to cases, by counts or by EM.

Logic gates are kept, and noisy gates stay gates.
"""

import math
from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from pgm.cases.counting import seen_counts
from pgm.cases.rows import Cases
from pgm.errors import InvalidQuestion, listing
from pgm.factors.factor import Factor, adopt
from pgm.factors.variable import Name, Variable
from pgm.learn.em import Settings, run_em
from pgm.learn.expectations import Expectations
from pgm.learn.knowledge import Knowledge, check_alike
from pgm.learn.noisy_gates import NoisyGate
from pgm.learn.starts import Scope, check_sizes, is_complete, starting_tables
from pgm.models.conditional import from_counts
from pgm.models.dgm import DGM, dgm_of
from pgm.models.gates import Rule
from pgm.models.noisy_max import GateChain
from pgm.results import FitReport
from pgm.runtime.ragged import Floats


class _Parts(NamedTuple):
    """What is fitted, and what is not."""

    scopes: list[Scope]
    priors: list[Floats]
    groups: list[list[int]]  # the places of tables that are tied
    fixed: list[Factor]
    gates: list[NoisyGate]
    kept_rules: list[Rule]

    def estimates(self, counts: Iterable[Floats]) -> list[Factor]:
        pooled = list(counts)
        for group in self.groups:
            total = np.sum([pooled[place] for place in group], axis=0)
            for place in group:
                pooled[place] = total
        return list(map(_estimate, self.scopes, pooled))


def fit_dgm(
    model: DGM,
    variables: dict[Name, Variable],
    cases: Cases,
    settings: Settings,
    knowledge: Knowledge,
) -> tuple[DGM, FitReport]:
    parts = _parts(model, variables, settings.pseudocount, knowledge)
    seen = [seen_counts(cases, scope) for scope in parts.scopes]
    if is_complete(cases, variables):
        tables, report = _by_counting(parts, seen, cases, settings, knowledge.prior_weight)
    else:
        starts = starting_tables(model, parts.scopes, cases, seen, settings.random)
        if knowledge.prior_weight:
            starts = list(map(np.add, starts, parts.priors))
        tables, report = _by_em(
            parts, parts.estimates(starts), cases, settings, knowledge.prior_weight
        )
    by_name = {table.variables[-1].name: table for table in [*tables, *parts.fixed]}
    return dgm_of(by_name[name] for name in variables), report


def _parts(
    model: DGM, variables: dict[Name, Variable], pseudocount: float, knowledge: Knowledge
) -> _Parts:
    def known(name: Name) -> Name:
        model.check_known([name := name.name if isinstance(name, Variable) else name])
        return name

    rules, parents = model.rules, model.structure.parents
    fixed, tied = knowledge.resolved(known)
    if gates := [name for group in tied for name in group if name in rules]:
        raise InvalidQuestion(f"gates cannot be tied, and {listing(gates)} have them")
    unfitted = {*rules, *fixed}
    places = {
        name: place for place, name in enumerate(each for each in variables if each not in unfitted)
    }
    scopes = [tuple(variables[each] for each in (*parents[name], name)) for name in places]
    check_sizes(scopes, is_directed=True)
    priors = [np.full([each.size for each in scope], pseudocount) for scope in scopes]
    for name, place in places.items() if knowledge.prior_weight else ():
        priors[place] += knowledge.prior_weight * model.table(name).values
    groups = [[places[name] for name in group] for group in tied]
    for group in groups:
        check_alike([scopes[place] for place in group])
        for place in group:  # so that the shared table has its prior once
            priors[place] /= len(group)
    noisy = {
        name: NoisyGate(rule)
        for name, rule in rules.items()
        if isinstance(rule, GateChain) and not rule.is_deterministic and name not in fixed
    }
    tables = [model.table(name) for name in fixed if name not in rules]
    kept_rules = [rule for name, rule in rules.items() if name not in noisy]
    return _Parts(scopes, priors, groups, tables, list(noisy.values()), kept_rules)


def _estimate(scope: Scope, counts: Floats) -> Factor:
    return adopt(scope, from_counts(counts, 0.0, np.full(counts.shape, 1 / counts.shape[-1])))


def _weighed_logs(factors: Iterable[Factor], weights: Iterable[Floats]) -> float:
    pairs = zip(factors, weights, strict=True)
    return sum(float(each[each > 0] @ factor.log_values[each > 0]) for factor, each in pairs)


def _by_counting(
    parts: _Parts, seen: list[Floats], cases: Cases, settings: Settings, prior_weight: float
) -> tuple[list[Factor | Rule], FitReport]:
    """With every variable seen, each table is a problem of its own."""
    counts = list(map(np.add, seen, parts.priors))
    counted = parts.estimates(counts)
    tables: list[Factor | Rule] = [*counted]
    of_fixed = (seen_counts(cases, each.variables) for each in parts.fixed)
    objective, converged = _weighed_logs([*counted, *parts.fixed], [*counts, *of_fixed]), True
    alone: list[tuple[Rule, _Parts]] = [
        (gate.rule, _Parts([], [], [], [], [gate], [])) for gate in parts.gates
    ]
    alone += ((rule, _Parts([], [], [], [], [], [rule])) for rule in parts.kept_rules)
    for rule, own in alone:
        columns = {
            each.name: cases.columns[each.name]
            for each in rule.variables
            if each.name in cases.columns
        }
        own.fixed.extend(
            adopt((each,), np.full(each.size, 1 / each.size)) for each in rule.variables[:-1]
        )
        (gate,), report = _by_em(own, [], replace(cases, columns=columns), settings, prior_weight)
        tables.append(gate)
        of_parents = -cases.total_weight * sum(math.log(each.size) for each in rule.variables[:-1])
        objective += sum(each - of_parents for each in report.history[-1:])
        converged &= report.converged
    return tables, FitReport((objective,), converged)


def _by_em(
    parts: _Parts, starts: list[Factor], cases: Cases, settings: Settings, prior_weight: float
) -> tuple[list[Factor | Rule], FitReport]:
    """The fitted tables and all the gates, without the fixed tables."""
    rules = [*parts.kept_rules, *(gate.greatest for gate in parts.gates)]
    unchanged = [*parts.fixed, *(each.as_kept() for each in rules)]
    expectations = Expectations(cases, settings.limits, settings.executor)
    n_plain, priors = len(starts), list(parts.priors)
    for gate in parts.gates:
        starts = starts + list(map(_estimate, gate.scopes, gate.starts(settings.random)))
        priors += gate.priors(settings.pseudocount, prior_weight)

    def step(tables: list[Factor]) -> tuple[list[Factor], float]:
        expected, log_likelihood = expectations(dgm_of([*tables, *unchanged]))
        counts = (each + prior for each, prior in zip(expected, priors, strict=False))
        better = parts.estimates(islice(counts, n_plain))
        for gate in parts.gates:
            better += map(
                _estimate, gate.scopes, gate.constrained(list(islice(counts, len(gate.scopes))))
            )
        return better, log_likelihood + _weighed_logs(tables, priors)

    tables, report = run_em(
        step, starts, settings.max_iterations, settings.least_gain(cases.total_weight)
    )
    chances = (table.values for table in tables[n_plain:])
    gates = [gate.fitted(list(islice(chances, len(gate.scopes)))) for gate in parts.gates]
    return [*tables[:n_plain], *parts.kept_rules, *gates], report
