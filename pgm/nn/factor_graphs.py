"""A differentiable log Z for any factor graph whose log tables are tensors."""

import math
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache, reduce
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pgm.engine.eliminator import Eliminator
from pgm.engine.evidence import Evidence
from pgm.engine.planning.search import FULL_EFFORT, search
from pgm.engine.tables import pack_flat
from pgm.engine.task import ABSENT, Skeleton, Task
from pgm.errors import InvalidModel, InvalidQuestion, UnknownName, listing
from pgm.factors.variable import Name
from pgm.limits import MAX_WORK, Limits, Memory, read_limits
from pgm.nn import derivatives
from pgm.nn.on_cpu import as_array
from pgm.runtime.hardware import Hardware
from pgm.runtime.ragged import Ragged, ints, starts_of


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
    log-likelihood.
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
    }
    if any(each.is_floating_point() for each in seen.values()):
        raise InvalidQuestion(
            "a given state is a position along its variable's axis, so it must be an integer"
        )
    flat = [table.flatten(-len(names)) if names else table[..., None] for names, table in factors]
    shape = torch.broadcast_shapes(
        *{each.shape[:-1] for each in flat}, *{each.shape for each in seen.values()}
    )  # type: ignore[no-untyped-call]
    dtype = reduce(torch.promote_types, {each.dtype for each in flat}, torch.float32)
    logs = torch.cat([each.expand(*shape, -1) for each in flat], dim=-1).to(dtype)
    observed = sorted(seen)
    states = torch.stack(
        [*(seen[each].long().expand(shape) for each in observed), logs.new_zeros(shape).long()],
        dim=-1,
    )
    lengths = [len(names) for names, _ in factors]
    variables = [numbers[name] for names, _ in factors for name in names]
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


class _GraphShape(NamedTuple):
    """All that a plan depends on."""

    sizes: tuple[int, ...]
    lengths: tuple[int, ...]  # of each factor's scope
    variables: tuple[int, ...]  # of those scopes, end to end
    observed: tuple[int, ...]
    with_gradients: bool

    def task(self) -> Task:
        sizes, observed = ints(self.sizes), ints(self.observed)
        stages = np.zeros(len(sizes), np.int64)
        stages[observed] = ABSENT
        skeleton = Skeleton(sizes, Ragged(starts_of(ints(self.lengths)), ints(self.variables)))
        tables, wanted = np.arange(len(self.lengths)), self.with_gradients
        return Task(skeleton, tables, stages, observed=observed, wants_table_marginals=wanted)


@torch.library.custom_op(
    "pgm::graph_sweeps",
    mutates_args=(),
    schema="(Tensor logs, Tensor states, SymInt[] sizes, SymInt[] lengths, SymInt[] variables, "
    "SymInt[] observed, float max_memory, float max_work, bool with_gradients) -> Tensor[]",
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
    eliminator = _eliminator(max_memory, max_work, torch.get_num_threads())
    shape = _GraphShape(
        tuple(sizes), tuple(lengths), tuple(variables), tuple(observed), with_gradients
    )
    job = eliminator.planned(shape, shape.task(), search, FULL_EFFORT)
    rows = as_array(logs).astype(np.float64)
    seen = np.array(as_array(states), order="C")
    if (is_wrong := (seen < 0) | (seen >= ints(sizes)[observed])).any():
        row, column = np.argwhere(is_wrong)[0]
        raise InvalidQuestion(
            f"the state {seen[row, column]} is given for a variable of "
            f"{sizes[observed[column]]} states"
        )
    n_entries = ints(
        [
            math.prod(sizes[each] for each in variables[a:b])
            for a, b in pairwise([0, *accumulate(lengths)])
        ]
    )
    totals = np.full(len(rows), np.nan)
    gradients = np.zeros(rows.shape if with_gradients else (len(rows), 0))
    for row in (rows.max(axis=1) < np.inf).nonzero()[0]:
        stored = pack_flat([rows[row]], n_entries, np.ones(len(lengths), np.bool_))
        evidence = Evidence(dict(zip(observed, seen[row].tolist(), strict=True)), {})
        with eliminator.run(job, stored, evidence) as run:
            totals[row] = run.log_total
            if with_gradients and run.log_total > -np.inf:
                places = job.plan.unsliced.stored_places(stored, evidence.states)
                gradients[row, places] = run.table_marginals(np.ones(1))
    gradients[np.isnan(totals)] = np.nan
    return [
        torch.from_numpy(each).to(logs.dtype).to(logs.device)
        for each in (totals, gradients)[: 1 + with_gradients]
    ]


_sweeps.register_fake(
    lambda logs, *rest: [
        logs.new_empty(logs.shape[0]),
        *([logs.new_empty(logs.shape)] if rest[-1] else []),
    ]
)
