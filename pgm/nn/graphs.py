"""A differentiable log Z for any factor graph whose log tables are tensors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, pairwise

import numpy as np
import torch
from torch import Tensor

from pgm.engine.hardware import Hardware
from pgm.engine.plan import Plan
from pgm.engine.planner import make_plan
from pgm.engine.ragged import Ragged, ints
from pgm.engine.run import Run
from pgm.engine.search import FULL_EFFORT, search
from pgm.engine.slices import SlicedRun
from pgm.engine.tables import pack_flat
from pgm.engine.task import ABSENT, SUMMED, Structure, Task
from pgm.errors import InvalidModel, InvalidQuestion, UnknownName, listing
from pgm.factors.variable import Name
from pgm.inference.families import family_counts
from pgm.inference.limits import MAX_WORK, Limits, Memory, read_limits
from pgm.nn import derivatives
from pgm.nn.on_cpu import as_array


def log_partition(
    factors: Iterable[tuple[Sequence[Name], Tensor]],
    given: Mapping[Name, int | Tensor] | None = None,
    *,
    max_memory: Memory = None,
    max_work: float = MAX_WORK,
) -> Tensor:
    """The exact log Z of (names, log table) pairs. Its gradient in a table is the marginal of that table's variables.

    A table's last axes are its variables'. Any before them are batch axes, which broadcast, as do the states in
    `given`. So `log_partition(factors, labels) - log_partition(factors)` is a log-likelihood.
    """
    factors, limits = list(factors), read_limits(max_memory, max_work)
    sizes = _sizes(factors)
    numbers, device = {name: number for number, name in enumerate(sizes)}, factors[0][1].device
    if unknown := [name for name in given or {} if name not in sizes]:
        raise UnknownName(f"no factor has {listing(unknown)}")
    seen = {numbers[name]: torch.as_tensor(state, device=device) for name, state in (given or {}).items()}
    if any(each.is_floating_point() for each in seen.values()):
        raise InvalidQuestion("a given state is a position along its variable's axis, so it must be an integer")
    flat = [table.flatten(-len(names)) if names else table[..., None] for names, table in factors]
    shape = torch.broadcast_shapes(*{each.shape[:-1] for each in flat}, *{each.shape for each in seen.values()})  # type: ignore[no-untyped-call]
    dtype = reduce(torch.promote_types, {each.dtype for each in flat}, torch.float32)
    logs = torch.cat([each.expand(*shape, -1) for each in flat], dim=-1).to(dtype)
    observed = sorted(seen)
    states = torch.stack(
        [*(seen[each].long().expand(shape) for each in observed), logs.new_zeros(shape).long()], dim=-1
    )
    lengths, variables = [len(names) for names, _ in factors], [numbers[name] for names, _ in factors for name in names]
    problem = (
        states.reshape(-1, len(observed) + 1)[:, :-1],
        list(sizes.values()),
        lengths,
        variables,
        observed,
        limits.memory,
        limits.work,
    )
    totals = derivatives.totals(
        lambda is_needed, rows: _sweeps(rows, *problem, is_needed), logs.reshape(-1, logs.shape[-1])
    )
    return totals.reshape(shape)


def _sizes(factors: list[tuple[Sequence[Name], Tensor]]) -> dict[Name, int]:
    if not factors:
        raise InvalidModel("there must be at least one factor")
    sizes: dict[Name, int] = {}
    for number, (names, table) in enumerate(factors):
        if isinstance(names, str) or len(set(names)) != len(names) or len(names) > table.dim():
            raise InvalidModel(f"factor {number} needs a list of distinct names, one for each of its table's last axes")
        for name, size in zip(names, table.shape[table.dim() - len(names) :], strict=True):
            if sizes.setdefault(name, size) != size or not size:
                raise InvalidModel(
                    f"{name!r} has {size} states in factor {number}, and {sizes[name]} where it first stands"
                )
    return sizes


@lru_cache(maxsize=256)
def _plan(shape: tuple[tuple[int, ...], ...], limits: Limits, with_gradients: bool) -> Plan:
    sizes, lengths, variables, observed = map(ints, shape)
    roles = np.full(len(sizes), SUMMED)
    roles[observed] = ABSENT
    structure = Structure(sizes, Ragged(ints([0, *accumulate(lengths)]), variables))
    task = Task(structure, np.arange(len(lengths)), roles, observed=observed, families=with_gradients)
    limits.check(plan := make_plan(task, search, limits.budget(FULL_EFFORT, torch.get_num_threads())))
    return plan


@torch.library.custom_op(
    "pgm::graph_sweeps",
    mutates_args=(),
    schema="(Tensor logs, Tensor states, SymInt[] sizes, SymInt[] lengths, SymInt[] variables, SymInt[] observed, "
    "float max_memory, float max_work, bool with_gradients) -> Tensor[]",
)
def _sweeps(
    logs: Tensor,
    states: Tensor,
    sizes: list[int],
    lengths: list[int],
    variables: list[int],
    observed: list[int],
    max_memory: float,
    max_work: float,
    with_gradients: bool,
) -> list[Tensor]:
    limits = Limits(max_memory, max_work, "give more variables, or use a graph with fewer loops")
    plan = _plan(tuple(map(tuple, (sizes, lengths, variables, observed))), limits, with_gradients)
    rows, seen = as_array(logs).astype(np.float64), np.array(as_array(states), order="C")
    if (is_wrong := (seen < 0) | (seen >= ints(sizes)[observed])).any():
        row, column = np.argwhere(is_wrong)[0]
        raise InvalidQuestion(
            f"the state {seen[row, column]} is given for a variable of {sizes[observed[column]]} states"
        )
    n_entries = ints(
        [math.prod(sizes[each] for each in variables[a:b]) for a, b in pairwise([0, *accumulate(lengths)])]
    )
    totals, gradients = np.full(len(rows), np.nan), np.zeros(rows.shape if with_gradients else (len(rows), 0))
    kind = Run if plan.n_slices == 1 else SlicedRun
    for row in (rows.max(axis=1) < np.inf).nonzero()[0]:
        stored = pack_flat([rows[row]], n_entries, np.ones(len(lengths), np.bool_))
        with kind(plan, stored, seen[row], np.empty(0), False, Hardware(torch.get_num_threads())) as run:
            totals[row] = run.log_total
            if with_gradients and run.log_total > -np.inf:
                places, amounts = family_counts(run, stored, seen[row], np.ones(1))
                gradients[row, places] = amounts
    gradients[np.isnan(totals)] = np.nan
    return [torch.from_numpy(each).to(logs.dtype).to(logs.device) for each in (totals, gradients)[: 1 + with_gradients]]


_sweeps.register_fake(
    lambda logs, *rest: [logs.new_empty(logs.shape[0]), *([logs.new_empty(logs.shape)] if rest[-1] else [])]
)
