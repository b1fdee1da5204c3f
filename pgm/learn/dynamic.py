"""Fitting a dynamic network to sequences, by EM."""

from dataclasses import replace
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np

from pgm.cases.rows import Reading, Rows, read_cases
from pgm.chains.dynamic.network import DynamicNetwork, family_at
from pgm.chains.dynamic.sweeps import Sweeper, coded
from pgm.errors import ImpossibleEvidence, InvalidModel, InvalidQuestion, warn_caller
from pgm.factors.coding import as_column
from pgm.factors.factor import Factor, adopt
from pgm.factors.variable import Name, unknown_variable
from pgm.learn.em import Settings, run_em
from pgm.learn.knowledge import Knowledge
from pgm.learn.starts import hidden_in
from pgm.models.conditional import from_counts
from pgm.runtime.ragged import Floats, ints, starts_of

Tables = dict[tuple[Name, int], Factor]  # by variable and first step


def fit_dynamic(
    model: DynamicNetwork,
    data: Rows,
    lengths: Any,
    reading: Reading,
    settings: Settings,
    knowledge: Knowledge,
) -> DynamicNetwork:
    cases = read_cases(data, model.variables, reading)
    counts = [cases.n_rows] if lengths is None else as_column(lengths, "lengths")
    if (
        not all(isinstance(each, Integral) and int(each) > 0 for each in counts)
        or sum(counts) != cases.n_rows
    ):
        raise InvalidQuestion(
            f"the sequences need positive lengths that add up to the {cases.n_rows:,} rows"
        )
    hidden = hidden_in(cases, model.variables)
    if hidden and cases.other_headings:
        warn_caller(f"{cases.lacking(hidden)}, so the fit treats those variables as hidden")
    starts, priors = _starts(model, hidden, settings, knowledge)
    template = model.with_tables(starts).template
    codes, pattern = coded(template, cases)
    sweeper = Sweeper(template, pattern, settings.limits)
    keys = [(each.name, each.start) for each in template.stages]

    def step(tables: Tables) -> tuple[Tables, float]:
        sweeper.template = model.with_tables(tables).template
        expected = {key: prior.copy() for key, prior in priors.items()}
        objective = sum(
            float(each[each > 0] @ tables[key].log_values[each > 0]) for key, each in priors.items()
        )
        for sequence, (first, stop) in enumerate(pairwise(starts_of(ints(counts)).tolist())):
            try:
                log_likelihood, blocks = sweeper.smoothed(codes[first:stop])
            except ImpossibleEvidence as error:
                raise ImpossibleEvidence(f"in sequence {sequence}, {error}") from None
            objective += log_likelihood
            for number, (_, entries) in (
                each for _, families in blocks for each in families.items()
            ):
                if (own := expected.get(keys[number])) is not None:
                    own += entries.sum(axis=0).reshape(own.shape)
        better = {
            key: adopt(tables[key].variables, from_counts(own, 0.0, tables[key].values))
            for key, own in expected.items()
        }
        return better, objective

    tables, report = run_em(
        step, starts, settings.max_iterations, settings.least_gain(cases.n_rows)
    )
    fitted = model.with_tables(tables)
    fitted.report = replace(report, hidden=tuple(hidden))
    return fitted


def _starts(
    model: DynamicNetwork, hidden: list[Name], settings: Settings, knowledge: Knowledge
) -> tuple[Tables, dict[tuple[Name, int], Floats]]:
    """Of the tables that are not fixed, with their priors. Hidden states start apart."""
    fixed, _ = knowledge.resolved(lambda name: name)
    for name in set(fixed) - model.variables.keys():
        raise unknown_variable(name, model.variables)
    starts, priors = {}, {}
    for name, declared in model.declarations.items():
        is_hidden = any(each in hidden for each, _ in (*declared.parents, (name, 0)))
        for first, table in declared.tables.items():
            if table is None and (name in fixed or knowledge.prior_weight):
                raise InvalidModel(f"fixed and prior_weight need a table for {name!r}")
            if name in fixed:
                continue
            family = family_at(declared, first, model.variables)
            shape = [each.size for each in family]
            weights, prior = np.ones(shape), np.full(shape, settings.pseudocount)
            if is_hidden and table is None:
                weights = settings.random.uniform(0.2, 1.0, shape)
            elif is_hidden:
                weights = table.values * settings.random.uniform(0.95, 1.05, shape)
            priors[name, first] = (
                prior if table is None else prior + knowledge.prior_weight * table.values
            )
            starts[name, first] = adopt(
                family, from_counts(weights + priors[name, first] * (not is_hidden), 0.0, weights)
            )
    return starts, priors
