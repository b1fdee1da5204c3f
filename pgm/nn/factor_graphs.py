"""A differentiable log Z for any factor graph whose log tables are tensors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pgm.engine.eliminator import Eliminator
from pgm.engine.weighted_rows import RowGraph, WeightedRows
from pgm.errors import InvalidModel, InvalidQuestion, UnknownName, listing
from pgm.factors.variable import Name
from pgm.limits import MAX_WORK, Limits, Memory, read_limits
from pgm.nn import derivatives
from pgm.nn.on_cpu import as_array
from pgm.nn.padding import IGNORE
from pgm.runtime.hardware import Hardware
from pgm.runtime.ragged import Ints, ints


def log_partition(
    factors: Iterable[tuple[Sequence[Name], Tensor]],
    given: Mapping[Name, int | Tensor] | None = None,
    *,
    max_memory: Memory = None,
    max_work: float = MAX_WORK,
) -> Tensor:
    """The exact log Z of (names, log table) pairs.

    Its gradient in a table is the marginal of that table's variables.

    A table's last axes are its variables'. Any before them are batch axes, which broadcast, as do
    the states in `given`. So `log_partition(factors, labels) - log_partition(factors)` is a
    log-likelihood. A state of -1 or -100 is a missing value.
    """
    factors, limits = list(factors), read_limits(max_memory, max_work)
    sizes = _sizes(factors)
    numbers = {name: number for number, name in enumerate(sizes)}
    device = factors[0][1].device
    if unknown := [name for name in given or {} if name not in sizes]:
        raise UnknownName(f"no factor has {listing(unknown)}")
    seen = {
        numbers[name]: torch.as_tensor(state, device=device)
        for name, state in (given or {}).items()
        if state is not None
    }
    if any(each.is_floating_point() for each in seen.values()):
        raise InvalidQuestion(
            "a given state is a position along its variable's axis, so it must be an integer"
        )
    shared = [each for each in factors if each[1].dim() == len(each[0])]
    own = [each for each in factors if each[1].dim() > len(each[0])]
    flat = [table.flatten(-len(names)) if names else table[..., None] for names, table in own]
    shape = torch.broadcast_shapes(
        *{each.shape[:-1] for each in flat}, *{each.shape for each in seen.values()}
    )  # type: ignore[no-untyped-call]
    n_rows = math.prod(shape)
    dtype = reduce(torch.promote_types, {table.dtype for _, table in factors}, torch.float32)
    nothing = factors[0][1].new_zeros(0, dtype=dtype)
    shared_logs = torch.cat([nothing, *_flattened([table for _, table in shared])])
    own_logs = torch.cat([each.expand(*shape, -1) for each in (nothing, *flat)], dim=-1)
    own_logs = own_logs.reshape(n_rows, own_logs.shape[-1])
    observed = sorted(seen)
    columns = torch.broadcast_tensors(  # type: ignore[no-untyped-call]
        nothing.new_zeros(shape).long(), *[seen[each] for each in observed]
    )
    states = torch.stack(columns)[1:].reshape(len(observed), n_rows)
    problem = (
        states,
        list(sizes.values()),
        [len(names) for names, _ in shared + own],
        [numbers[name] for names, _ in shared + own for name in names],
        len(shared),
        observed,
        limits.memory,
        limits.work,
    )
    if n_rows == 1:  # whose gradient is no larger than its tables, and comes with its total

        def of_one_row(is_needed: bool, *logs: Tensor) -> list[Tensor]:
            one = own_logs.new_ones(1) if is_needed else None
            totals, _, *gradients = _sweeps(*logs, one, None, *problem)
            return [totals, *(each.reshape(1, -1) for each in gradients)]

        return derivatives.totals(of_one_row, None, shared_logs, own_logs).reshape(shape)
    totals = derivatives.totals_of_many(
        lambda *logs: _sweeps(*logs, None, None, *problem),
        lambda *given: _sweeps(*given, *problem)[2:],
        shared_logs,
        own_logs,
    )
    return totals.reshape(shape)


def _flattened(tables: list[Tensor]) -> list[Tensor]:
    """Neighbours of one shape take one operation, and not one each."""
    runs: list[list[Tensor]] = []
    for table in tables:
        if not runs or runs[-1][0].shape != table.shape:
            runs.append([])
        runs[-1].append(table)
    return [torch.stack(each).reshape(-1) for each in runs]


def _sizes(factors: list[tuple[Sequence[Name], Tensor]]) -> dict[Name, int]:
    if not factors:
        raise InvalidModel("there must be at least one factor")
    sizes: dict[Name, int] = {}
    for number, (names, table) in enumerate(factors):
        if isinstance(names, str) or len(set(names)) != len(names) or len(names) > table.dim():
            raise InvalidModel(
                f"factor {number} needs a list of distinct names, "
                "one for each of its table's last axes"
            )
        for name, size in zip(names, table.shape[table.dim() - len(names) :], strict=True):
            if sizes.setdefault(name, size) != size or not size:
                raise InvalidModel(
                    f"{name!r} has {size} states in factor {number}, "
                    f"and {sizes[name]} where it first stands"
                )
    return sizes


@lru_cache(maxsize=16)
def _eliminator(max_memory: float, max_work: float, n_threads: int) -> Eliminator:
    limits = Limits(max_memory, max_work, "give more variables, or use a graph with fewer loops")
    return Eliminator(limits, Hardware(n_threads))


@torch.library.custom_op(
    "pgm::graph_sweeps",
    mutates_args=(),
    schema="(Tensor shared, Tensor own, Tensor? weights, Tensor? log_totals, Tensor states, "
    "SymInt[] sizes, SymInt[] lengths, SymInt[] variables, SymInt n_shared, SymInt[] observed, "
    "float max_memory, float max_work) -> Tensor[]",
)
def _sweeps(
    shared: Tensor,
    own: Tensor,
    weights: Tensor | None,
    log_totals: Tensor | None,
    states: Tensor,
    sizes: list[int],
    lengths: list[int],
    variables: list[int],
    n_shared: int,
    observed: list[int],
    max_memory: float,
    max_work: float,
) -> list[Tensor]:
    """Each row's log Z, and the same in double precision; then with `weights`, both gradients."""
    seen = _checked_states(as_array(states), ints(sizes)[observed])
    scopes = tuple(tuple(variables[a:b]) for a, b in pairwise([0, *accumulate(lengths)]))
    with_gaps = tuple(compress(observed, seen.min(axis=1, initial=0) < 0))
    graph = RowGraph(tuple(sizes), scopes, n_shared, tuple(observed), with_gaps)
    of_all, of_each = (as_array(each).astype(np.float64) for each in (shared, own))
    is_broken = ~(of_each < np.inf).all(axis=1) | ~(of_all < np.inf).all()
    of_all[~(of_all < np.inf)] = of_each[is_broken] = 0.0
    eliminator = _eliminator(max_memory, max_work, torch.get_num_threads())
    rows = WeightedRows(eliminator, graph, of_all, of_each, seen)
    gradients: list[np.ndarray] = []
    if weights is None:
        totals = rows.log_totals()
    else:
        shares = as_array(weights).astype(np.float64)
        is_broken |= ~np.isfinite(shares)
        totals = np.zeros(1) if log_totals is None else as_array(log_totals).copy()
        *gradients, log_total = rows.gradients(np.where(is_broken, 0.0, shares), totals)
        totals += log_total if log_totals is None else 0.0
        gradients[1][is_broken] = gradients[0][: None if is_broken.any() else 0] = np.nan
    totals[is_broken] = np.nan
    first, *others = (
        torch.tensor(each, dtype=own.dtype, device=own.device) for each in (totals, *gradients)
    )
    return [first, torch.from_numpy(totals), *others]


def _checked_states(states: np.ndarray, sizes: Ints) -> np.ndarray:
    """Variables x rows, in the least room."""
    lowest, highest = states.min(axis=1, initial=0), states.max(axis=1, initial=0)
    for column in ((lowest < -1) | (highest >= sizes)).nonzero()[0]:
        own = states[column]
        if (is_wrong := (own >= sizes[column]) | ((own < -1) & (own != IGNORE))).any():
            raise InvalidQuestion(
                f"the state {own[is_wrong][0]} is given for a variable of {sizes[column]} states; "
                f"a missing value is -1 or {IGNORE}"
            )
    return states.astype(np.min_scalar_type(-max(sizes.max(initial=0), -IGNORE)))


@_sweeps.register_fake
def _shapes(shared: Tensor, own: Tensor, weights: Tensor | None, *_: Any) -> list[Tensor]:
    exact = torch.empty(own.shape[0], dtype=torch.float64, device="cpu")
    gradients = [] if weights is None else [own.new_empty(each.shape) for each in (shared, own)]
    return [own.new_empty(own.shape[0]), exact, *gradients]
