"""Fitting a graph's tables to cases: a DGM by counts or EM, an undirected model by its gradient."""

import math

import numpy as np

from pgm.cases.rows import Cases, Reading, Rows, read_cases
from pgm.engine.ragged import Floats
from pgm.errors import InvalidModel, InvalidQuestion, TooLarge, listing
from pgm.factors.factor import Factor, adopt
from pgm.factors.variable import Name, Variable
from pgm.learn.counting import Expectations, Scope, seen_counts
from pgm.learn.em import Report, Settings, climb
from pgm.learn.optimise import descend
from pgm.models.conditional import from_counts
from pgm.models.dgm import DGM, dgm_of
from pgm.models.model import Model
from pgm.models.undirected import MRF, FactorGraph

MOST_FITTED_ENTRIES = 100_000_000  # in all the tables


def fit_tables(model: Model, data: Rows, reading: Reading, settings: Settings) -> Model:
    structure, declared = model.structure, model.variables
    cases = read_cases(data, {name: declared.get(name) for name in structure.names}, reading)
    if not cases.n_rows and not settings.pseudocount:
        raise InvalidQuestion("there are no rows to fit to")
    known = {**declared, **cases.variables}
    if unknown := [name for name in structure.names if name not in known]:
        raise InvalidModel(f"the data have no column for {listing(unknown)}; declare the states of a hidden variable")
    variables = {name: known[name] for name in structure.names}
    names = [(*structure.parents[name], name) for name in variables] if isinstance(model, DGM) else structure.scopes
    if model.is_bare and not isinstance(model, DGM):  # a variable without edges still has a distribution
        names = [*names, *((name,) for name in variables if not structure.neighbours[name])]
    scopes = [tuple(variables[name] for name in each) for each in names]
    _check_sizes(scopes, isinstance(model, DGM))
    seen = [seen_counts(cases, scope) for scope in scopes]
    is_complete = all(table.sum() == cases.n_rows for table in seen)
    fitted, report = (_directed if isinstance(model, DGM) else _undirected)(
        model, variables, scopes, cases, seen, is_complete, settings
    )
    fitted.report = report
    return fitted


def _check_sizes(scopes: list[Scope], is_directed: bool) -> None:
    sizes = [math.prod(variable.size for variable in scope) for scope in scopes]
    if sum(sizes) > MOST_FITTED_ENTRIES:
        scope = scopes[sizes.index(max(sizes))]
        what = (
            f"{scope[-1].name!r}, with its {len(scope) - 1} parents,"
            if is_directed
            else listing(each.name for each in scope)
        )
        raise TooLarge(
            f"the table of {what} would have {max(sizes):,} entries; a fit's limit is {MOST_FITTED_ENTRIES:,} in all"
        )


def _starts(
    model: Model, scopes: list[Scope], cases: Cases, seen: list[Floats], random: np.random.Generator
) -> list[Floats]:
    """Tables from the rows that show them whole. One over a hidden variable starts as the model has it, or at random.

    The model's own is shaken a little, since EM never leaves tables that treat the hidden states alike.
    """
    tables = model.tables if isinstance(model, DGM) else model.factors
    own = {table.variables: table for table in tables if isinstance(table, Factor)}
    hidden = {each.name for scope in scopes for each in scope} - {
        name for name, column in cases.columns.items() if (column < cases.variables[name].size).any()
    }
    starts = []
    for scope, counts in zip(scopes, seen, strict=True):
        if hidden.isdisjoint(each.name for each in scope):
            starts.append(counts + 1.0)
        elif scope in own:
            starts.append(own[scope].normalize().values * random.uniform(0.95, 1.05, counts.shape))
        else:
            starts.append(random.uniform(0.2, 1.0, counts.shape))
    return starts


def _directed(
    model: Model,
    variables: dict[Name, Variable],
    scopes: list[Scope],
    cases: Cases,
    seen: list[Floats],
    is_complete: bool,
    settings: Settings,
) -> tuple[Model, Report]:
    pseudocount = settings.pseudocount

    def from_tables(counts: list[Floats], extra: float) -> Model:
        rows = (from_counts(each, extra, np.full(each.shape, 1 / each.shape[-1])) for each in counts)
        return dgm_of(map(adopt, scopes, rows))

    def weighed_logs(net: Model, weights: list[Floats]) -> float:
        return sum(
            float(each[each > 0] @ factor.log_values[each > 0])
            for factor, each in zip(net.factors, weights, strict=True)
        )

    if is_complete:
        fitted = from_tables(seen, pseudocount)
        return fitted, Report((weighed_logs(fitted, [each + pseudocount for each in seen]),), True)
    expectations, prior = Expectations(cases, settings.executor), [np.full(each.shape, pseudocount) for each in seen]

    def step(net: Model) -> tuple[Model, float]:
        counts, log_likelihood = expectations(net)
        return from_tables(counts, pseudocount), log_likelihood + weighed_logs(net, prior)

    start = from_tables(_starts(model, scopes, cases, seen, settings.random), 0.0)
    return climb(step, start, settings.max_iterations, settings.least_gain(cases.n_rows))


def _undirected(
    model: Model,
    variables: dict[Name, Variable],
    scopes: list[Scope],
    cases: Cases,
    seen: list[Floats],
    is_complete: bool,
    settings: Settings,
) -> tuple[Model, Report]:
    """The gradient in a table's logs is its counts in the data minus those that the model expects.

    The pseudocount stands for uniform extra rows, enough to add it to each entry of the largest table.
    """

    def flat(tables: list[Floats]) -> Floats:
        return np.concatenate([np.empty(0), *tables], axis=None)

    def from_logs(logs: Floats) -> Model:
        result = MRF() if isinstance(model, MRF) else FactorGraph()
        for variable in variables.values():
            result.add_variable(variable)
        for scope, table, counts in zip(
            scopes, np.split(logs, np.cumsum([each.size for each in seen])), seen, strict=False
        ):
            result.add(adopt(scope, table.reshape(counts.shape), in_logs=True))
        return result

    if not scopes:
        return from_logs(np.empty(0)), Report((), True)
    n_extra = settings.pseudocount * max(each.size for each in seen)
    total, prior = cases.n_rows + n_extra, flat([np.full(each.shape, n_extra / each.size) for each in seen])
    of_data, of_model = None if is_complete else Expectations(cases, settings.executor), Expectations(Cases(1, {}, {}))
    counted = flat(seen) + prior
    # What complete data never show has no weight at the optimum. A rare entry's gradient is small, so it is scaled up.
    is_free = counted > 0.0 if is_complete else np.ones(len(counted), np.bool_)
    scales = (flat([(each + 1.0) / (each + 1.0).sum() for each in seen]) ** -0.5)[is_free]

    def logs_at(point: Floats) -> Floats:
        logs = np.full(len(counted), -np.inf)
        logs[is_free] = point * scales
        return logs

    def loss(point: Floats) -> tuple[float, Floats]:
        logs = logs_at(point)
        current, counts, value = from_logs(logs), counted, float(counted[is_free] @ logs[is_free])
        if of_data:
            tables, log_weights = of_data(current)
            counts, value = flat(tables) + prior, log_weights + float(prior @ logs)
        expected, log_z = of_model(current)
        return log_z - value / total, (flat(expected) - counts / total)[is_free] * scales

    start = np.zeros(len(counted))
    if any(not each.sum() for each in seen) and cases.n_rows:  # a hidden variable's states must start apart
        start = np.log(
            np.maximum(flat([each / each.max() for each in _starts(model, scopes, cases, seen, settings.random)]), 1e-6)
        )
    history: list[float] = []
    for point, value, slope in descend(loss, start[is_free] / scales):
        if len(history) == settings.max_iterations:
            return from_logs(logs_at(point)), Report(tuple(history), False)
        history.append(-total * value)
        if settings.tolerance is not None and abs(slope).max(initial=0.0) <= settings.tolerance:
            break
    return from_logs(logs_at(point)), Report(tuple(history), True)
