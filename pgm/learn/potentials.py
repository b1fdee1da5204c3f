"""Fitting an MRF's or a factor graph's tables to cases, by the gradient of the likelihood."""

import math
from functools import partial
from typing import Any

import numpy as np

from pgm.cases.counting import seen_counts
from pgm.cases.rows import Cases
from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.factor import Factor, Structured, adopt
from pgm.factors.variable import Name, Variable, as_names
from pgm.learn.em import Settings
from pgm.learn.expectations import Expectations
from pgm.learn.knowledge import Knowledge, check_alike
from pgm.learn.optimise import descend
from pgm.learn.starts import Scope, check_sizes, is_complete, starting_tables
from pgm.models.model import Model
from pgm.models.undirected import MRF, FactorGraph
from pgm.results import FitReport
from pgm.runtime.ragged import Floats, Ints, ints, starts_of


def fit_undirected(
    model: Model,
    variables: dict[Name, Variable],
    cases: Cases,
    settings: Settings,
    knowledge: Knowledge,
) -> tuple[Model, FitReport]:
    """The gradient in a table's logs is its counts in the data minus those that the model expects.

    The pseudocount stands for uniform extra rows, enough to add it to each entry of the largest
    table. Constraints and gates stay as they are, and those rows obey them.
    """
    fixed, tied = knowledge.resolved(partial(_place_and_axes, model))
    if model.is_bare and (fixed or knowledge.prior_weight):
        raise InvalidModel("fixed and prior_weight need the model's tables, but it has none")
    held = {place for place, _ in fixed}
    kept = {
        place: each
        for place, each in enumerate(model.factors)
        if isinstance(each, Structured) or place in held
    }
    names = [each for place, each in enumerate(model.structure.scopes) if place not in kept]
    if model.is_bare:  # a variable without edges still has a distribution
        names = [*names, *((name,) for name in variables if not model.structure.neighbours[name])]
    scopes = [tuple(variables[name] for name in each) for each in names]
    check_sizes(scopes, is_directed=False)
    seen = [seen_counts(cases, scope) for scope in scopes]
    has_gaps = not is_complete(cases, {name for scope in names for name in scope})
    needs_sweeps = has_gaps or bool(kept)
    labels = {place: each.name for place, each in enumerate(model.factors)}
    fitted_places = [place for place in range(len(scopes) + len(kept)) if place not in kept]

    owners = _owners(dict(zip(fitted_places, scopes, strict=True)), tied)

    def pooled(entries: Floats) -> Floats:
        return np.bincount(owners, entries, len(owners)).astype(np.float64)

    def flat(tables: list[Floats]) -> Floats:
        return np.concatenate([np.empty(0), *tables], axis=None)

    def from_logs(logs: Floats) -> Model:
        result = MRF() if isinstance(model, MRF) else FactorGraph()
        for variable in variables.values():
            result.add_variable(variable)
        tables = np.split(logs, np.cumsum([each.size for each in seen]))
        factors: dict[int, Factor] = dict(kept)
        for place, scope, table, counts in zip(fitted_places, scopes, tables, seen, strict=False):
            factors[place] = adopt(scope, table.reshape(counts.shape), in_logs=True)
        for place in sorted(factors):
            result.add(factors[place].named(labels.get(place)))
        return result

    def expected_in(rows: Expectations, current: Model) -> tuple[Floats, float]:
        tables, log_weights = rows(current)
        return flat([tables[place] for place in fitted_places]), log_weights

    if not scopes:
        return from_logs(np.empty(0)), FitReport((), True)
    n_extra = settings.pseudocount * max(each.size for each in seen)
    total = cases.total_weight + n_extra + knowledge.prior_weight
    prior = flat([np.full(each.shape, n_extra / each.size) for each in seen])
    of_data = Expectations(cases, settings.limits, settings.executor) if needs_sweeps else None
    of_model = Expectations(Cases(1, {}, {}), settings.limits)
    if kept and n_extra:
        prior = n_extra * expected_in(of_model, from_logs(np.zeros(len(prior))))[0]
    if knowledge.prior_weight:
        prior = prior + knowledge.prior_weight * expected_in(of_model, model)[0]
    prior = pooled(prior)
    counted = pooled(flat(seen)) + prior
    # What complete data never show has no weight at the optimum. A rare entry's gradient is small,
    # so it is scaled up.
    is_free = ((counted > 0.0) | has_gaps) & (owners == np.arange(len(owners)))
    scales = pooled(flat([(each + 1.0) / (each + 1.0).sum() for each in seen]))[is_free] ** -0.5

    def logs_at(point: Floats) -> Floats:
        logs = np.full(len(counted), -np.inf)
        logs[is_free] = point * scales
        return logs[owners]

    def loss(point: Floats) -> tuple[float, Floats]:
        logs = logs_at(point)
        current = from_logs(logs)
        counts = counted
        value = float(counted[is_free] @ logs[is_free])
        if of_data:
            counts, log_weights = expected_in(of_data, current)
            counts, value = (
                pooled(counts) + prior,
                log_weights + float(prior[is_free] @ logs[is_free]),
            )
        expected, log_z = expected_in(of_model, current)
        return log_z - value / total, (pooled(expected) - counts / total)[is_free] * scales

    start = np.zeros(len(counted))
    if any(not each.sum() for each in seen) and cases.n_rows:
        # A hidden variable's states must start apart.
        tables = starting_tables(model, scopes, cases, seen, settings.random)
        start = np.log(np.maximum(flat([each / each.max() for each in tables]), 1e-6))
    history: list[float] = []
    for point, value, slope in descend(loss, start[is_free] / scales):
        if len(history) == settings.max_iterations:
            return from_logs(logs_at(point)), FitReport(tuple(history), False)
        history.append(-total * value)
        if settings.tolerance is not None and abs(slope).max(initial=0.0) <= settings.tolerance:
            break
    return from_logs(logs_at(point)), FitReport(tuple(history), True)


_Table = tuple[int, tuple[Name, ...]]  # its place, and its variables in the order that was given


def _place_and_axes(model: Any, table: Any) -> _Table:
    scopes = model.structure.scopes
    if not isinstance(table, list | tuple):
        place = model.place_of(table) % len(scopes)
        return place, tuple(scopes[place])
    names = as_names(list(table))
    if not model.is_bare:
        return model.place_of(names), tuple(names)
    edges = model.derived("places", lambda: {frozenset(each): n for n, each in enumerate(scopes)})
    if frozenset(names) not in edges:
        raise InvalidModel(f"the graph has no edge over ({listing(names)})")
    return edges[frozenset(names)], tuple(names)


def _owners(scopes: dict[int, Scope], tied: list[list[_Table]]) -> Ints:
    """For each entry of the tables end to end, the entry whose number it takes."""
    starts = starts_of(ints([math.prod(each.size for each in scope) for scope in scopes.values()]))
    owners, spans = (
        np.arange(starts[-1]),
        dict(zip(scopes, map(slice, starts, starts[1:]), strict=True)),
    )
    places = [place for group in tied for place, _ in group]
    if len(set(places)) < len(places) or not scopes.keys() >= set(places):
        raise InvalidQuestion(
            "a table can be tied only once, and not if it is fixed or a constraint"
        )
    for group in tied:
        views, turned = [], []
        for place, names in group:
            axes = [[each.name for each in scopes[place]].index(name) for name in names]
            turned.append([scopes[place][axis] for axis in axes])
            views.append(
                owners[spans[place]].reshape([each.size for each in scopes[place]]).transpose(axes)
            )
        check_alike(turned)
        for view in views[1:]:
            view[...] = views[0]
    return owners
