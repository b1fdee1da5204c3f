"""`pgm.fit`, which checks its options and hands the job to the fit for the model's kind."""

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from pgm.arguments import checked_amount, checked_count, checked_executor, seeded
from pgm.cases.rows import Reading, Rows, RowWeights, States, read_cases, with_states
from pgm.chains.dynamic.network import DynamicNetwork
from pgm.errors import InvalidModel, InvalidQuestion, listing, warn_caller
from pgm.factors.coding import Missing
from pgm.factors.variable import Names
from pgm.learn.cpts import fit_dgm
from pgm.learn.dynamic import fit_dynamic
from pgm.learn.em import Settings
from pgm.learn.hmms import HMMOptions, fit_hmm
from pgm.learn.knowledge import Knowledge
from pgm.learn.potentials import fit_undirected
from pgm.learn.starts import hidden_in
from pgm.limits import MAX_WORK, Memory, read_limits
from pgm.models.dgm import DGM
from pgm.models.influence import InfluenceDiagram
from pgm.models.model import Model

_WAYS_OUT = (
    "give the graph fewer edges, or for a DGM, use rows with no missing values, "
    "which are only counted"
)


def fit(
    model: Any,
    data: Any,
    lengths: ArrayLike | None = None,
    *,
    pseudocount: float = 0.0,
    fixed: Any = None,
    tied: Any = None,
    prior_weight: float | None = None,
    max_iterations: int = 1000,
    tolerance: float | None = 1e-7,
    seed: int | np.random.Generator | None = 0,
    labels: Any = None,
    emissions: Any = None,
    covariance: str | None = None,
    variance_floor: Any = None,
    n_components: int | None = None,
    max_duration: int | None = None,
    n_starts: int | None = None,
    missing: Missing = None,
    encoding: str | None = None,
    header: int | None = None,
    ignore: Names = None,
    weights: RowWeights = None,
    states: States = None,
    max_memory: Memory = None,
    max_work: float = MAX_WORK,
    executor: Any = None,
) -> Any:
    """A new model fitted to data, with a `report` of how that went. `pseudocount` joins each count.

    For a DGM, an MRF or a factor graph, `data` and the options from `missing` to `states` are those
    of [every table of cases](cases.md). `fixed` lists tables that stay as they are, and `tied`
    lists groups that share their numbers. `prior_weight` is how many cases the present tables are
    worth.

    For a dynamic network the rows are steps, and `lengths` parts them into sequences.

    For an HMM it is observations, in which `missing` may name marks for a missing one, and `labels`
    may give positions their state or a list of possible ones. In place of the HMM, the number or
    names of its states will do: then `emissions` names their kind, unless the observations make
    that plain, and the best of `n_starts` seeded starts is kept. `fixed` names parameters, and
    `tied` lists groups of states. [The manual](hmm.md#fitting) has the other options.

    Iteration ends when the objective gains no more than `tolerance` for each row or observation;
    with None, it runs `max_iterations` times. An `executor` shares EM's rows or sequences among its
    workers.
    """
    settings = Settings(
        checked_amount(pseudocount, "pseudocount"),
        checked_count(max_iterations, "max_iterations"),
        None if tolerance is None else checked_amount(tolerance, "tolerance"),
        seeded(seed),
        read_limits(max_memory, max_work, _WAYS_OUT),
        checked_executor(executor),
    )
    fitted: Any
    weight = 0.0 if prior_weight is None else checked_amount(prior_weight, "prior_weight")
    knowledge = Knowledge(fixed, tied, weight)
    reading = Reading(missing, encoding, header, ignore, weights, states)
    of_hmm = HMMOptions(
        labels, emissions, covariance, variance_floor, n_components, max_duration, n_starts
    )
    if isinstance(model, Model):
        _refuse("an HMM", lengths=lengths, **of_hmm._asdict())
        fitted = _fit_graph(model, data, reading, settings, knowledge)
    elif isinstance(model, DynamicNetwork):
        _refuse("an HMM", **of_hmm._asdict())
        _refuse("a graph", tied=tied, weights=weights, states=states, executor=executor)
        fitted = fit_dynamic(model, data, lengths, reading, settings, knowledge)
    else:
        work = None if max_work == MAX_WORK else max_work
        _refuse(
            "a graph",
            prior_weight=prior_weight,
            encoding=encoding,
            header=header,
            ignore=ignore,
            weights=weights,
            states=states,
            max_work=work,
        )
        fitted = fit_hmm(model, data, lengths, settings, knowledge, of_hmm, missing, max_memory)
    if tolerance is not None and not fitted.report.converged:
        warn_caller(f"the fit stopped at max_iterations={max_iterations} before it converged")
    return fitted


def _refuse(kind: str, **options: Any) -> None:
    if given := [name for name, value in options.items() if value is not None]:
        raise InvalidQuestion(f"{listing(given)} can only be given for fitting {kind}")


def _fit_graph(
    model: Model, data: Rows, reading: Reading, settings: Settings, knowledge: Knowledge
) -> Model:
    if isinstance(model, InfluenceDiagram):
        model.check_complete()
    declared = with_states(model.declared, reading.states)
    cases = read_cases(data, declared, reading)
    if not cases.total_weight and not settings.pseudocount and not knowledge.prior_weight:
        raise InvalidQuestion("there are no rows to fit to")
    known = {name: variable for name, variable in declared.items() if variable} | cases.variables
    if unknown := [name for name in declared if name not in known]:
        raise InvalidModel(
            f"{cases.lacking(unknown)}; "
            "declare the states of a hidden variable, in states= (--states)"
        )
    absent = [
        name for name in declared if name not in cases.columns and name not in reading.ignored
    ]
    if absent and cases.other_headings:
        warn_caller(f"{cases.lacking(absent)}, so the fit treats those variables as hidden")
    variables = {name: known[name] for name in declared}
    is_telling = reduce(
        np.logical_or, map(cases.shows, cases.columns), np.zeros(cases.n_rows, np.bool_)
    )
    if is_telling.any() and not is_telling.all():
        # A row with nothing seen would only slow the fit down.
        cases = replace(cases, weights=cases.row_weights * is_telling)
    fitted: Model
    if isinstance(model, DGM):
        fitted, report = fit_dgm(model, variables, cases, settings, knowledge)
    else:
        fitted, report = fit_undirected(model, variables, cases, settings, knowledge)
    fitted.keep_descriptions(model.descriptions)
    marks = sorted({mark for found in cases.marks.values() for mark in found})
    fitted.report = replace(report, hidden=tuple(hidden_in(cases, declared)), marks=tuple(marks))
    return fitted
