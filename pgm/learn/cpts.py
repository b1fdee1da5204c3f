"""Fitting a DGM's tables to cases, by counts or by EM.

Logic gates are kept, and noisy gates stay gates.
"""

import math
from collections.abc import Collection, Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from pgm.cases.counting import seen_counts
from pgm.cases.rows import Cases
from pgm.factors.factor import Factor, adopt
from pgm.factors.variable import Name, Variable
from pgm.learn.em import Settings, run_em
from pgm.learn.expectations import Expectations
from pgm.learn.noisy_gates import NoisyGate
from pgm.learn.starts import Scope, check_sizes, is_complete, starting_tables
from pgm.models.conditional import from_counts
from pgm.models.dgm import DGM, dgm_of
from pgm.models.gates import Rule
from pgm.models.noisy_max import GateChain
from pgm.results import FitReport
from pgm.runtime.ragged import Floats


def fit_dgm(
    model: DGM, variables: dict[Name, Variable], cases: Cases, settings: Settings
) -> tuple[DGM, FitReport]:
    rules, parents = model.rules, model.structure.parents
    scopes = [
        tuple(variables[each] for each in (*parents[name], name))
        for name in variables
        if name not in rules
    ]
    check_sizes(scopes, is_directed=True)
    seen = [seen_counts(cases, scope) for scope in scopes]
    if is_complete(cases, variables):
        tables, report = _by_counting(scopes, seen, rules.values(), cases, settings)
    else:
        starts = list(
            map(_estimate, scopes, starting_tables(model, scopes, cases, seen, settings.random))
        )
        tables, report = _by_em(starts, [], rules.values(), cases, settings)
    by_name = {table.variables[-1].name: table for table in tables}
    return dgm_of(by_name[name] for name in variables), report


def _estimate(scope: Scope, counts: Floats) -> Factor:
    return adopt(scope, from_counts(counts, 0.0, np.full(counts.shape, 1 / counts.shape[-1])))


def _weighed_logs(factors: Iterable[Factor], weights: Iterable[Floats]) -> float:
    pairs = zip(factors, weights, strict=True)
    return sum(float(each[each > 0] @ factor.log_values[each > 0]) for factor, each in pairs)


def _by_counting(
    scopes: list[Scope],
    seen: list[Floats],
    rules: Collection[Rule],
    cases: Cases,
    settings: Settings,
) -> tuple[list[Factor | Rule], FitReport]:
    """With every variable seen, each table is a problem of its own."""
    counts = [each + settings.pseudocount for each in seen]
    counted = list(map(_estimate, scopes, counts))
    tables: list[Factor | Rule] = [*counted]
    objective, converged = _weighed_logs(counted, counts), True
    for rule in rules:
        columns = {
            each.name: cases.columns[each.name]
            for each in rule.variables
            if each.name in cases.columns
        }
        uniform = [
            adopt((each,), np.full(each.size, 1 / each.size)) for each in rule.variables[:-1]
        ]
        (gate,), report = _by_em([], uniform, [rule], replace(cases, columns=columns), settings)
        tables.append(gate)
        of_parents = -cases.total_weight * sum(math.log(each.size) for each in rule.variables[:-1])
        objective += sum(each - of_parents for each in report.history[-1:])
        converged &= report.converged
    return tables, FitReport((objective,), converged)


def _by_em(
    starts: list[Factor],
    fixed: list[Factor],
    rules: Collection[Rule],
    cases: Cases,
    settings: Settings,
) -> tuple[list[Factor | Rule], FitReport]:
    """The fitted tables and gates, without the `fixed` tables."""
    noisy = [
        NoisyGate(each)
        for each in rules
        if isinstance(each, GateChain) and not each.is_deterministic
    ]
    logic = [each for each in rules if each.is_deterministic]
    unchanged = [*fixed, *(each.as_kept() for each in (*logic, *(gate.greatest for gate in noisy)))]
    priors = [np.full(each.values.shape, settings.pseudocount) for each in starts]
    expectations = Expectations(cases, settings.limits, settings.executor)
    n_plain = len(starts)
    for gate in noisy:
        starts = starts + list(map(_estimate, gate.scopes, gate.starts(settings.random)))
        priors += gate.priors(settings.pseudocount)

    def step(tables: list[Factor]) -> tuple[list[Factor], float]:
        expected, log_likelihood = expectations(dgm_of([*tables, *unchanged]))
        counts = (each + prior for each, prior in zip(expected, priors, strict=False))
        better = [_estimate(table.variables, next(counts)) for table in tables[:n_plain]]
        for gate in noisy:
            better += map(
                _estimate, gate.scopes, gate.constrained(list(islice(counts, len(gate.scopes))))
            )
        return better, log_likelihood + _weighed_logs(tables, priors)

    tables, report = run_em(
        step, starts, settings.max_iterations, settings.least_gain(cases.total_weight)
    )
    chances = (table.values for table in tables[n_plain:])
    gates = [gate.fitted(list(islice(chances, len(gate.scopes)))) for gate in noisy]
    return [*tables[:n_plain], *logic, *gates], report
