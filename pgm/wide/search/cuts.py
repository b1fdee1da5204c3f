"""Binary variables that only attract each other.

Their bound is tight, but sweeps can take thousands of rounds to carry loans across a picture. Here
loans are a flow, and the search trees of Boykov and Kolmogorov (2004) find whole paths for it. The
minimum cut is the best assignment.

Edges 2t and 2t + 1 are the two ends of table t, so `edge ^ 1` is the same arc backwards.
"""

from typing import NamedTuple

import numpy as np

from pgm.runtime.jit import helper, kernel
from pgm.runtime.ragged import Floats, Ints, Ragged, ints, row
from pgm.wide.search.allowance import CALL_EFFORT, Allowance
from pgm.wide.search.problem import STEP_SECONDS, Problem

_ROOT, _ORPHAN = -1, -2  # in place of the edge to a parent
_SOURCE, _FREE, _SINK = 1, 0, -1
_HEAD, _TAIL, _CLOCK, _N_ORPHANS, _EFFORT = range(5)
_FAR = 2**60
_LARGEST_LOSS = 1e5  # that a table passes to one end, since it rounds what the other end gets
_ROUNDING = 1e-15  # by which a table that is indifferent may seem to repel


class _Flow(NamedTuple):
    ends: Ints  # the variable at each edge
    holders: Ragged
    room: Floats  # from each edge's variable to the other
    supply: Floats  # room from the source, or if negative to the sink
    trees: Ints
    parents: Ints  # each variable's own edge
    depths: Ints
    checked_at: Ints  # when the depth was last known to be right
    active: Ints  # a ring of variables from which a tree may grow
    is_active: Ints
    orphans: Ints
    counts: Ints


class MinimumCut:
    def __init__(self, problem: Problem, room: Floats, supply: Floats) -> None:
        n = len(supply)
        self._flow = _Flow(
            problem.scopes.items,
            problem.holders,
            room,
            supply,
            trees=np.sign(supply).astype(np.int64),
            parents=np.full(n, _ROOT),
            depths=np.zeros(n, np.int64),
            checked_at=np.zeros(n, np.int64),
            active=np.arange(n),
            is_active=np.ones(n, np.int64),
            orphans=np.empty(n, np.int64),
            counts=np.zeros(_EFFORT + 1, np.int64),
        )
        self._flow.counts[_TAIL] = n

    @classmethod
    def of(cls, problem: Problem) -> "MinimumCut | None":
        """If the problem is of this kind."""
        if problem.sizes.max() > 2 or len(problem.owners) > 2 * len(problem.places):
            return None
        off, rising, falling, on = (problem.logs[problem.places + each] for each in range(4))
        if min(off.min(), on.min()) == -np.inf:
            return None
        if (rising + falling > off + on + _ROUNDING * (abs(off) + abs(on))).any():
            return None
        # Of what a table loses from both off to both on, this much is put down to its first end.
        first = np.clip(0.0, rising - on, off - falling)
        room = np.column_stack([first - (rising - on), (off - falling) - first]).ravel().clip(0.0)
        losses = np.column_stack([first, off - on - first]).ravel()
        if abs(losses).max() > _LARGEST_LOSS:
            return None
        # A state that is ruled out need only lose more than everything else could gain.
        at_stake = sum(abs(each[np.isfinite(each)]).sum() for each in (problem.unary, room, losses))
        unary = np.maximum(problem.unary, -1.0 - 4.0 * at_stake)
        supply = unary[::2] - unary[1::2] + np.bincount(problem.scopes.items, losses)
        return cls(problem, room, supply)

    def best(self, allowance: Allowance) -> Ints | None:
        """None if the allowance ends first. A later call goes on from there."""
        flow = self._flow
        while flow.counts[_HEAD] < flow.counts[_TAIL]:
            if not allowance.lasts():
                return None
            effort = min(allowance.piece, 100.0 * len(flow.ends))
            flow.counts[_EFFORT] = 0
            _grow.compiled_if_slower_than(STEP_SECONDS * effort)(flow, int(effort))
            allowance.spend(flow.counts[_EFFORT] + CALL_EFFORT)
        return ints(flow.trees == _SINK)


@kernel(0.9)
def _grow(flow: _Flow, effort: int) -> None:
    """Grow both trees, and send flow wherever they touch."""
    counts = flow.counts
    while counts[_HEAD] < counts[_TAIL] and counts[_EFFORT] < effort:
        variable = flow.active[counts[_HEAD] % len(flow.active)]
        tree, bridge = flow.trees[variable], -1
        for edge in row(flow.holders, variable):
            other, arc = flow.ends[edge ^ 1], edge ^ int(tree == _SINK)
            if tree != _FREE and flow.room[arc] > 0.0:
                if flow.trees[other] == _FREE:
                    flow.trees[other], flow.parents[other] = tree, edge ^ 1
                    flow.depths[other] = flow.depths[variable] + 1
                    flow.checked_at[other] = flow.checked_at[variable]
                    _activate(flow, other)
                elif flow.trees[other] != tree:
                    bridge = arc
        counts[_EFFORT] += 10 + 5 * len(row(flow.holders, variable))
        if bridge < 0:
            flow.is_active[variable] = False
            counts[_HEAD] += 1
        else:
            counts[_CLOCK] += 1
            _send(flow, bridge)
            while counts[_N_ORPHANS]:
                counts[_N_ORPHANS] -= 1
                _adopt(flow, flow.orphans[counts[_N_ORPHANS]])


@helper(inline=True)
def _activate(flow: _Flow, variable: int) -> None:
    if not flow.is_active[variable]:
        flow.is_active[variable] = True
        flow.active[flow.counts[_TAIL] % len(flow.active)] = variable
        flow.counts[_TAIL] += 1


@helper(inline=True)
def _orphan(flow: _Flow, variable: int) -> None:
    flow.parents[variable], flow.orphans[flow.counts[_N_ORPHANS]] = _ORPHAN, variable
    flow.counts[_N_ORPHANS] += 1


@helper(inline=True)
def _send(flow: _Flow, bridge: int) -> None:
    """As much as fits from the source, over the bridge, to the sink."""
    amount = flow.room[bridge]
    for side in range(2):
        variable = flow.ends[bridge ^ side]
        while flow.parents[variable] != _ROOT:
            amount = min(amount, flow.room[flow.parents[variable] ^ side ^ 1])
            variable = flow.ends[flow.parents[variable] ^ 1]
            flow.counts[_EFFORT] += 10
        amount = min(amount, abs(flow.supply[variable]))
    flow.room[bridge] -= amount
    flow.room[bridge ^ 1] += amount
    for side in range(2):
        variable = flow.ends[bridge ^ side]
        while flow.parents[variable] != _ROOT:
            edge = flow.parents[variable]
            flow.room[edge ^ side ^ 1] -= amount
            flow.room[edge ^ side] += amount
            if flow.room[edge ^ side ^ 1] == 0.0:
                _orphan(flow, variable)
            variable = flow.ends[edge ^ 1]
        flow.supply[variable] -= amount * flow.trees[variable]
        if flow.supply[variable] == 0.0:
            _orphan(flow, variable)


@helper(inline=True)
def _adopt(flow: _Flow, variable: int) -> None:
    """Find the parent nearest its root. With none, leave the tree and orphan any children."""
    tree, parent, least = flow.trees[variable], _ORPHAN, _FAR
    for edge in row(flow.holders, variable):
        other = flow.ends[edge ^ 1]
        if flow.trees[other] == tree and flow.room[edge ^ int(tree == _SOURCE)] > 0.0:
            depth = _depth(flow, other)
            parent, least = (edge, depth) if depth < least else (parent, least)
    flow.counts[_EFFORT] += 10 * len(row(flow.holders, variable))
    if parent != _ORPHAN:
        flow.parents[variable], flow.depths[variable] = parent, least + 1
        flow.checked_at[variable] = flow.counts[_CLOCK]
        return
    flow.trees[variable] = _FREE
    for edge in row(flow.holders, variable):
        other = flow.ends[edge ^ 1]
        if flow.trees[other] == tree:
            if flow.room[edge ^ int(tree == _SOURCE)] > 0.0:
                _activate(flow, other)
            if flow.parents[other] == edge ^ 1:
                _orphan(flow, other)


@helper(inline=True)
def _depth(flow: _Flow, start: int) -> int:
    """Below a root, or _FAR below an orphan. The path remembers it."""
    variable, depth, now = start, 0, flow.counts[_CLOCK]
    while flow.checked_at[variable] != now and flow.parents[variable] >= 0:
        variable, depth = flow.ends[flow.parents[variable] ^ 1], depth + 1
    flow.counts[_EFFORT] += 5 * depth
    if flow.parents[variable] == _ORPHAN:
        return _FAR
    depth += 0 if flow.parents[variable] == _ROOT else flow.depths[variable]
    end, variable, left = variable, start, depth
    while variable != end:
        flow.checked_at[variable], flow.depths[variable] = now, left
        variable, left = flow.ends[flow.parents[variable] ^ 1], left - 1
    return depth
