"""The `order` argument, turned into one of the engine's strategies."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import TypeAlias

import numpy as np

from pgm.engine.inputs import Inputs
from pgm.engine.planning.greedy import HEURISTICS
from pgm.engine.planning.search import Budget, Forward, Strategy, following, greedily, search
from pgm.engine.task import ABSENT, KEPT, Task
from pgm.errors import InvalidQuestion, listing
from pgm.factors.variable import Name, as_names
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.plan_report import PlanReport
from pgm.models.model import Graph
from pgm.runtime.ragged import Ints, ints

Order: TypeAlias = str | Iterable[Name] | Callable[[Graph], Iterable[Name]] | PlanReport


def checked_order(order: Order) -> Order:
    """The order, with any list copied so that later changes to it do nothing."""
    if isinstance(order, str):
        if order != "auto" and order not in HEURISTICS:
            raise InvalidQuestion(
                f"no order is called {order!r}; "
                f"use {listing(['auto', *HEURISTICS])}, a list of names, a function or a plan"
            )
        return order
    return order if callable(order) or isinstance(order, PlanReport) else _listed(order)


def strategy_for(network: Network, order: Order) -> Strategy:
    if isinstance(order, str):
        return search if order == "auto" else greedily(HEURISTICS[order])

    def from_user(task: Task, inputs: Inputs, budget: Budget) -> Forward:
        if isinstance(order, PlanReport) and (forward := order.tree_for(network, task, inputs)):
            return forward
        return following(users_order(network, order, task))(task, inputs, budget)

    return from_user


def users_order(network: Network, order: Order, task: Task) -> Ints:
    """From a list or a function, the variables that the task eliminates."""
    if isinstance(order, PlanReport):
        order = order.order + order.sliced
    names = _listed(order(_interaction_graph(network, task))) if callable(order) else order
    listed = ints(network.numbered(names))
    if not callable(order):
        _check_stages(network, listed[~np.isin(listed, [*task.observed, *task.kept])], task)
    listed = _with_helpers(network, listed)
    listed = listed[np.argsort(task.stages[listed], kind="stable")]
    to_eliminate = (task.stages < KEPT).nonzero()[0]
    if len(missing := np.setdiff1d(to_eliminate, listed)):
        raise InvalidQuestion(
            f"the order leaves out {listing(network.named(missing))}, which must be eliminated"
        )
    return listed[task.stages[listed] < KEPT]


def _listed(order: Iterable[Name]) -> list[Name]:
    if isinstance(order, str | set | frozenset) or not isinstance(order, Iterable):
        raise InvalidQuestion(f"an order must be a list of names, not {order!r}")
    try:
        return as_names(list(order))
    except InvalidQuestion as error:
        raise InvalidQuestion(f"in the order, {error}") from None


def _check_stages(network: Network, order: Ints, task: Task) -> None:
    stages = np.where(task.stages[order] == ABSENT, 0, task.stages[order])  # the pruned are summed
    if len(wrong := (np.diff(stages) < 0).nonzero()[0]):
        early, late = network.named(order[wrong[0] : wrong[0] + 2])
        raise InvalidQuestion(
            f"the order maximises {early!r} before it sums out {late!r}, "
            "which answers another question; "
            "put every summed variable first"
        )


def _with_helpers(network: Network, order: Ints) -> Ints:
    """A helper goes as soon as the variables on both sides of it have. A child need not."""
    turn = np.full(len(network.variables), -1.0)
    turn[order] = np.arange(len(order))
    helpers = range(network.n_visible, len(network.variables))
    scopes = [scope[:-1] if network.is_directed else scope for scope in network.scopes]
    for helper in helpers:
        near = (each for table in network.tables_of[helper] for each in scopes[table])
        turn[helper] = max(turn[each] for each in near if each < network.n_visible) + 0.5
    order = np.concatenate([order, ints(helpers)])
    return order[np.argsort(turn[order], kind="stable")]


def _interaction_graph(network: Network, task: Task) -> Graph:
    """The question's free variables, joined where they share a table."""
    import networkx as nx

    graph: Graph = nx.Graph()
    is_maximised = task.is_maximum(task.stages) & (task.stages < KEPT)
    for number in (task.stages[: network.n_visible] != ABSENT).nonzero()[0]:
        variable = network.variables[number]
        kept = bool(task.stages[number] == KEPT)
        maximised = bool(is_maximised[number])
        graph.add_node(variable.name, size=variable.size, kept=kept, maximised=maximised)
    for table in task.tables[task.tables < network.n_factors].tolist():
        names = filter(graph.has_node, network.named(network.visible_scope(table)))
        graph.add_edges_from(combinations(names, 2))
    return graph
