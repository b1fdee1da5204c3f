"""The search for a graph, in rounds: widen the candidates, improve side by side, and merge."""

from __future__ import annotations  # or naming np.random would import it

import heapq
import math
from collections.abc import Callable
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pgm.learn.structure import orders, parents
from pgm.learn.structure.orders import Neighbours, Order
from pgm.learn.structure.parents import MOST_CANDIDATES, Candidates, GoodSets, Judge
from pgm.learn.structure.rules import Rules
from pgm.learn.structure.scoring import Data, Family
from pgm.runtime.jit import Kernel, foresee
from pgm.runtime.progress import counted
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, ints
from pgm.runtime.threads import map_in_threads

_FEW_VARIABLES = 9  # all of whose sets of parents are scored
_FIRST_CANDIDATES, _MORE_CANDIDATES = 8, 2
_N_SEARCHERS, _N_SHARES = 4, 8  # on any number of cores, so that a search repeats
_FIRST_ROUNDS, _ROUNDS_PER_EFFORT = 4, 10
_SHUFFLES_PER_VARIABLE, _LEAST_SHUFFLES = 1.0, 60  # of a searcher in a round
_SECONDS_PER_VARIABLE = 2.0  # of a first round, uncompiled

T = TypeVar("T")


class Found(NamedTuple):
    parents: list[list[int]]
    score: float


class _Graph(NamedTuple):
    keys: Floats
    sets: Ints
    scores: Floats


class GraphSearch:
    def __init__(
        self, data: Data, rules: Rules, random: np.random.Generator, n_jobs: int | None
    ) -> None:
        self._data, self._rules, self._random, self._n_jobs = data, rules, random, n_jobs
        self._n = n = len(rules.required)
        slots, n_required = (
            np.zeros((n, MOST_CANDIDATES), np.int64),
            ints(list(map(len, rules.required))),
        )
        self._candidates = Candidates(slots, np.zeros(n, np.int64), n_required, rules.max_parents)
        self._is_candidate = np.zeros((n, n), np.bool_)
        for child, own in enumerate(rules.required):
            for parent in own:
                self._add_candidate(child, parent)
        self._lists = [GoodSets.empty(n)]
        self._seconds = _SECONDS_PER_VARIABLE * n

    def run(self, effort: float, start: list[list[int]] | None = None) -> Found:
        n, everyone = self._n, np.arange(self._n)
        kernels: list[Kernel[..., None]] = [
            parents.consider_all,
            parents.gains_of_others,
            parents.look_ahead,
            orders.improve,
        ]
        foresee(kernels, self._seconds * (1 + 10 * effort) * min(n / 8, 1.0) ** 3)
        required = (1 << self._candidates.n_required) - 1
        self._consider(self._lists[0], everyone, required)
        graph = _Graph(
            self._sorted(self._rules.required, self._random.random(n)), required, np.zeros(n)
        )
        if start is not None:
            graph = self._graph_of(start, graph.keys)
        if n <= _FEW_VARIABLES:
            self._consider_everything()
        else:
            self._widen(graph, _FIRST_CANDIDATES)
        for _ in range(_FIRST_ROUNDS):
            before, graph = graph, self._improved(self._lists[0], graph, self._seed(), 2, 0)
            if np.array_equal(before.sets, graph.sets):
                break
            self._widen(graph, _MORE_CANDIDATES, before.sets != graph.sets)
        fewest = min(_LEAST_SHUFFLES, n * n)
        graph = self._improved(self._lists[0], graph, self._seed(), 1, max(n // 2, fewest))

        n_rounds = math.ceil(_ROUNDS_PER_EFFORT * effort)
        n_shuffles = max(_SHUFFLES_PER_VARIABLE * n, fewest) * _ROUNDS_PER_EFFORT * effort
        self._lists += [self._lists[0].copy() for _ in range(_N_SEARCHERS - 1 if n_rounds else 0)]
        for _ in counted(n_rounds, "is searching"):
            before, graph = graph, self._round(graph, math.ceil(n_shuffles / n_rounds))
            self._widen(graph, _MORE_CANDIDATES, before.sets != graph.sets)
        if n_rounds:
            graph = self._improved(self._lists[0], graph, self._seed(), 1, 0)
        return Found(self._parents_in(graph.sets), float(graph.scores.sum()))

    def _graph_of(self, families: list[list[int]], keys: Floats) -> _Graph:
        for child, own in enumerate(families):
            for parent in own:
                self._add_candidate(child, parent)
        slots, counts = self._candidates[:2]
        places = (
            np.isin(slots[child, : counts[child]], own).nonzero()[0]
            for child, own in enumerate(families)
        )
        sets = ints([(1 << each).sum() for each in places])
        self._consider(self._lists[0], np.arange(self._n), sets)
        return _Graph(self._sorted(families, keys), sets, np.zeros(self._n))

    def score_of_required(self) -> float:
        self._consider(self._lists[0], np.arange(self._n), (1 << self._candidates.n_required) - 1)
        return float(self._lists[0].scores[:, 0].sum())

    def _seed(self) -> int:
        return int(self._random.integers(1, 2**31 - 1))

    def _judge(self, good: GoodSets) -> Judge:
        return Judge(self._data, self._candidates, good, Family.for_data(self._data))

    def _add_candidate(self, child: int, parent: int) -> None:
        slots, counts = self._candidates[:2]
        is_new = self._rules.is_allowed[child, parent] and not self._is_candidate[child, parent]
        if is_new and counts[child] < MOST_CANDIDATES:
            slots[child, counts[child]], self._is_candidate[child, parent] = parent, True
            counts[child] += 1

    def _consider(self, good: GoodSets, children: Ints, sets: Ints) -> None:
        run = parents.consider_all.compiled_if_slower_than(2e-4 * len(children))
        run(self._judge(good), children, sets)

    def _consider_everything(self) -> None:
        for child, parent in np.argwhere(self._rules.is_allowed).tolist():
            self._add_candidate(child, parent)
        _, counts, n_required, most = self._candidates
        pairs = [
            (child, own)
            for child in range(self._n)
            for own in range(
                (1 << n_required[child]) - 1, 1 << counts[child], 1 << n_required[child]
            )
            if own.bit_count() <= most
        ]
        self._consider(self._lists[0], *ints(pairs).reshape(-1, 2).T.copy())

    def _widen(self, graph: _Graph, n_each: int, is_changed: Bools | None = None) -> None:
        """Add the variables that would gain most as parents, and those that share a child."""
        if self._n <= _FEW_VARIABLES:
            return
        children = np.arange(self._n) if is_changed is None else is_changed.nonzero()[0]

        def best_others(share: Ints) -> list[list[int]]:
            gains = np.where(
                self._rules.is_allowed[share] & ~self._is_candidate[share], 0.0, -np.inf
            )
            run = parents.gains_of_others.compiled_if_slower_than(1e-4 * gains.size)
            run(self._judge(self._lists[0]), share, graph.sets[share], gains)
            order = np.argsort(-gains, axis=1, kind="stable")[:, :n_each]
            return [best[own[best] > 0.0].tolist() for own, best in zip(gains, order, strict=True)]

        pairs: list[tuple[Any, Any]] = [
            (child, parent)
            for share, found in self._by_shares(best_others, children)
            for child, own in zip(share.tolist(), found, strict=True)
            for parent in own
        ]
        families = self._parents_in(graph.sets)
        pairs += (pair for child in children for pair in combinations([*families[child], child], 2))
        for one, other in [*pairs, *(pair[::-1] for pair in pairs)]:
            self._add_candidate(one, other)

        self._make_room_for_children(families)

        def look_ahead(share: Ints) -> None:
            run = parents.look_ahead.compiled_if_slower_than(1e-2 * len(share))
            run(self._judge(self._lists[0]), share, graph.sets[share], np.empty(MOST_CANDIDATES))

        self._by_shares(look_ahead, children)

    def _make_room_for_children(self, families: list[list[int]]) -> None:
        """An arc can turn only if each end has the other as a candidate, and a hub's list fills."""
        slots, counts = self._candidates[:2]
        for hub in (counts == MOST_CANDIDATES).nonzero()[0].tolist():
            children = [child for child, own in enumerate(families) if hub in own]
            spare = (~np.isin(slots[hub], [*children, *families[hub]])).nonzero()[0]
            lacking = [
                each
                for each in children
                if self._rules.is_allowed[hub, each] and not self._is_candidate[hub, each]
            ]
            for slot, child in zip(spare[::-1].tolist(), lacking, strict=False):
                self._is_candidate[hub, [slots[hub, slot], child]] = False, True
                slots[hub, slot] = child
                for good in self._lists:
                    good.forget(hub, slot)

    def _by_shares(self, job: Callable[[Ints], T], children: Ints) -> list[tuple[Ints, T]]:
        shares = np.array_split(children, min(_N_SHARES, len(children) // 16 + 1))
        return list(zip(shares, map_in_threads(job, shares, self._n_jobs), strict=True))

    def _neighbours(self) -> Neighbours:
        slots, counts = self._candidates[:2]
        children, places = (np.arange(MOST_CANDIDATES) < counts[:, None]).nonzero()
        own, bits = slots[children, places], 1 << places
        pairs, same_as = np.unique(
            np.append(children * self._n + own, own * self._n + children), return_inverse=True
        )
        own_bits, their_bits = np.zeros((2, len(pairs)), np.int64)
        own_bits[same_as[: len(bits)]] = their_bits[same_as[len(bits) :]] = bits
        starts = pairs.searchsorted(np.arange(self._n + 1) * self._n)
        return Neighbours(Ragged(starts, pairs % self._n), own_bits, their_bits)

    def _improved(
        self, good: GoodSets, graph: _Graph, seed: int, n_sweeps: int, n_shuffles: int
    ) -> _Graph:
        n = self._n
        order = Order(
            keys=graph.keys.argsort(kind="stable").argsort().astype(np.float64),
            offered=np.zeros(n, np.int64),
            parents=graph.sets.copy(),
            scores=np.zeros(n),
            random=ints([seed]),
            waiting=np.zeros(n + 1, np.int64),
            is_waiting=np.zeros(n, np.bool_),
            edges=np.empty(n, np.int64),
            totals=np.empty(n + 1),
            earlier_keys=np.empty(n),
        )
        run = orders.improve.compiled_if_slower_than(2e-3 * (n * n_sweeps + 4 * n_shuffles))
        run(self._judge(good), self._neighbours(), order, n_sweeps, n_shuffles)
        return _Graph(order.keys, order.parents, order.scores)

    def _round(self, graph: _Graph, n_shuffles: int) -> _Graph:
        def search(job: tuple[GoodSets, int]) -> _Graph:
            job[0].thin_out()
            self._consider(job[0], np.arange(self._n), graph.sets)
            return self._improved(job[0], graph, job[1], 1, n_shuffles)

        found = map_in_threads(search, [(each, self._seed()) for each in self._lists], self._n_jobs)
        best, *others = sorted(found, key=lambda each: -each.scores.sum())
        for other in others:
            best = self._merged(best, other)
        self._lists[0].thin_out()
        self._consider(self._lists[0], np.arange(self._n), best.sets)
        return best

    def _merged(self, best: _Graph, other: _Graph) -> _Graph:
        """Where two graphs differ, take each connected region that is better in the other."""
        from networkx.utils import UnionFind

        differing = set((best.sets != other.sets).nonzero()[0].tolist())
        families, theirs = self._parents_in(best.sets), self._parents_in(other.sets)
        regions = UnionFind(sorted(differing))
        for child in differing:
            regions.union(child, *differing.intersection(families[child] + theirs[child]))
        keys, sets, scores = best.keys, best.sets.copy(), best.scores.copy()
        for region in sorted(map(sorted, regions.to_sets())):
            if (other.scores[region] - scores[region]).sum() > 1e-3:
                tried = [
                    theirs[each] if each in region else own for each, own in enumerate(families)
                ]
                try:
                    keys = self._sorted(tried, keys)
                except CycleError:
                    continue
                families, sets[region], scores[region] = (
                    tried,
                    other.sets[region],
                    other.scores[region],
                )
        return _Graph(keys, sets, scores)

    def _sorted(self, families: list[list[int]], keys: Floats) -> Floats:
        """Keys with parents first, and otherwise about as they were."""
        sorter, ranks = TopologicalSorter(dict(enumerate(families))), np.empty(self._n)
        ready: list[tuple[float, int]] = []
        sorter.prepare()
        for rank in range(self._n):
            for each in sorter.get_ready():
                heapq.heappush(ready, (keys[each], each))
            _, variable = heapq.heappop(ready)
            sorter.done(variable)
            ranks[variable] = rank
        return ranks

    def _parents_in(self, sets: Ints) -> list[list[int]]:
        has = (sets[:, None] >> np.arange(MOST_CANDIDATES) & 1).astype(np.bool_)
        return [
            sorted(slots[own].tolist())
            for slots, own in zip(self._candidates.variables, has, strict=True)
        ]
