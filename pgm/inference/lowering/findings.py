"""The `given` and `likelihood` arguments, checked and numbered."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pgm.engine.evidence import Evidence, Likelihoods
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.aligning import carries_labels, n_axes
from pgm.factors.checks import checked_table
from pgm.factors.coding import IN_CASES, position_of
from pgm.factors.factor import Factor, adopt, relabelled
from pgm.factors.switches import is_set_of_states, marked
from pgm.factors.variable import Name, State, Variable, as_mapping
from pgm.inference.lowering.network import Network
from pgm.models.model import Model
from pgm.runtime.ragged import Floats, Ints, Ragged, ints

Given = Mapping[Name, State] | None
Likelihood = Mapping[Name, Any] | np.ndarray | None

_WORTH_STACKING = 8  # likelihoods
_UNLABELLED = {np.ndarray, list, tuple}


def read_evidence(network: Network, given: Given, likelihood: Likelihood) -> Evidence:
    hard, masks = {}, {}
    for name, state in (given if type(given) is dict else as_mapping(given, "given")).items():
        number = network.number(name)
        variable = network.variables[number]
        if type(state) is str and state in variable.positions:
            hard[number] = variable.positions[state]
        elif is_set_of_states(state, variable):
            masks[number] = np.where(marked(variable, state), 0.0, -np.inf)
        elif (position := position_of(variable, state, IN_CASES)) < variable.size:
            hard[number] = position
    if likelihood is None:
        return Evidence(hard, masks)
    soft = _all_at_once(network, likelihood, 1) or {
        (number := network.number(name)): _log_likelihoods(network.variables[number], weights)
        for name, weights in _by_name(network, likelihood).items()
    }
    if masks:
        soft = {**soft, **{each: mask + soft.get(each, 0.0) for each, mask in masks.items()}}
    return Evidence(hard, soft)


def sets_as_likelihoods(
    model: Model, given: Any, likelihood: Likelihood
) -> tuple[dict[Name, State], dict[Name, Any]]:
    """For the questions that must tell what is observed from what is only narrowed down."""
    given, sets = as_mapping(given, "given"), model.narrowed(given)
    if isinstance(likelihood, np.ndarray):
        likelihood = _by_name(Network(model), likelihood)
    weights = dict(as_mapping(likelihood, "likelihood"))
    for name in sets:
        if variable := model.variables.get(name):
            logs = _log_likelihoods(variable, weights[name]) if name in weights else 0.0
            logs = np.where(marked(variable, given[name]), logs, -np.inf)
            weights[name] = adopt((variable,), logs, in_logs=True)
        else:
            weights[name] = None
    return {name: state for name, state in given.items() if name not in sets}, weights


def split_by_rows(
    network: Network, likelihood: Likelihood
) -> tuple[Likelihood, Likelihoods | None]:
    """The likelihoods that all the rows of a batch share, and those that are rows x states."""
    if likelihood is None:
        return None, None
    if by_row := _all_at_once(network, likelihood, 2):
        return None, by_row
    common, tables = {}, {}
    for name, weights in _by_name(network, likelihood).items():
        if isinstance(weights, Factor | Mapping) or n_axes(weights) != 2:
            common[name] = weights
        else:
            tables[network.number(name)] = _logs_by_row(
                network.variables[network.number(name)], weights
            )
    if not tables:
        return common, None
    numbers = sorted(tables)
    for number in numbers:
        if len(tables[number]) != len(tables[numbers[0]]):
            first, other = network.named([numbers[0], number])
            raise InvalidQuestion(
                f"the likelihood of {first!r} has {len(tables[numbers[0]]):,} rows, "
                f"but that of {other!r} has {len(tables[number]):,}"
            )
    logs = np.concatenate([tables[each] for each in numbers], axis=1)
    return common, Likelihoods(ints(numbers), network.skeleton.sizes[numbers], logs)


def _by_name(network: Network, likelihood: Likelihood) -> Mapping[Name, Any]:
    """An array has a likelihood for every variable, in the model's order."""
    if not isinstance(likelihood, np.ndarray):
        return as_mapping(likelihood, "likelihood")
    shape = (network.n_visible, network.common_size)
    if likelihood.shape[-2:] != shape or likelihood.ndim > 3:
        needed = f"{shape}, or rows of those in a batch" if shape[1] else "variables of one size"
        raise InvalidQuestion(
            f"likelihood must be a dict by name, or an array of variables x states, which needs "
            f"{needed}; this has the shape {likelihood.shape}"
        )
    return dict(zip(network.numbers, np.moveaxis(likelihood, -2, 0), strict=True))


def _all_at_once(network: Network, likelihood: Likelihood, n_axes: int) -> Likelihoods | None:
    """Many plain arrays of one shape. Anything else, or any fault, is left to be read singly."""
    if isinstance(likelihood, np.ndarray):
        numbers, weights = np.arange(network.n_visible), likelihood
    elif stacked := _stacked(network, likelihood):
        numbers, weights = stacked
    else:
        return None
    sizes = network.skeleton.sizes[numbers]
    fits = weights.ndim == n_axes + 1 and weights.shape[-2] == len(numbers) and weights.size > 0
    if not (fits and weights.dtype.kind in "biuf" and (sizes == weights.shape[-1]).all()):
        return None
    with np.errstate(all="ignore"):
        logs = np.log(weights.astype(np.float64, order="C", copy=False))
    logs = logs.reshape(*logs.shape[:-2], -1)
    if not logs.max() < np.inf:
        return None
    if (numbers[1:] < numbers[:-1]).any():
        order = numbers.argsort()
        starts = np.arange(len(numbers) + 1) * sizes[0]
        numbers, logs = numbers[order], logs[..., Ragged(starts, starts).positions(order).items]
    return Likelihoods(numbers, sizes, logs)


def _stacked(network: Network, likelihood: Any) -> tuple[Ints, Floats] | None:
    if type(likelihood) is not dict or len(likelihood) < _WORTH_STACKING:
        return None
    tables = list(likelihood.values())
    kinds = set(map(type, tables))
    rows = (row for each in tables if type(each) is not np.ndarray for row in each)
    if not kinds <= _UNLABELLED or (kinds != {np.ndarray} and any(map(_has_labels, rows))):
        return None
    with suppress(KeyError, ValueError, IndexError):
        numbers = np.fromiter(map(network.numbers.__getitem__, likelihood), np.int64, len(tables))
        return numbers, np.array(tables).swapaxes(0, -2)
    return None


def _has_labels(row: Any) -> bool:
    return type(row) is not float and carries_labels(row)


def _log_likelihoods(variable: Variable, weights: Any) -> Floats:
    """From a weight for each state: in the states' order, keyed by state, or as a Factor."""
    what = f"the likelihood of {variable.name!r}"
    if not isinstance(weights, Factor):
        weights = adopt((variable,), checked_table([variable], weights, False, what))
    if weights.names != [variable.name]:
        raise InvalidModel(
            f"{what} must be a factor over that variable alone, not over {weights.names}"
        )
    return relabelled(weights, {variable.name: variable}).log_values


def _logs_by_row(variable: Variable, weights: Any) -> Floats:
    """A frame's columns are states. Its rows are taken in order, so they must bear no labels."""
    what = f"the likelihood of {variable.name!r}"
    if not len(weights):
        return np.empty((0, variable.size))
    index: Any = getattr(weights, "index", None)
    if hasattr(index, "equals") and list(index) != list(range(len(weights))):
        raise InvalidQuestion(
            f"{what} has labelled rows, but rows are matched by position; drop its index"
        )
    if hasattr(weights, "columns"):
        columns = {heading: np.asarray(weights[heading]) for heading in weights.columns}
        table = checked_table([variable, Variable("row", len(weights))], columns, False, what).T
    else:
        table = checked_table([Variable("row", len(weights)), variable], weights, False, what)
    with np.errstate(divide="ignore"):
        return np.log(table)
