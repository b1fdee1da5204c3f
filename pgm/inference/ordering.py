"""The `order` argument, turned into one of the engine's strategies."""

from collections.abc import Callable, Iterable
from itertools import combinations
from typing import TypeAlias

import numpy as np

from pgm.engine.orders import HEURISTICS
from pgm.engine.ragged import Ints, ints
from pgm.engine.search import Budget, Forward, Strategy, following, greedily, search
from pgm.engine.task import ABSENT, KEPT, MAXIMISED, Inputs, Task
from pgm.errors import InvalidQuestion, listing
from pgm.factors.variable import Name, as_names
from pgm.inference.evidence import Evidence
from pgm.inference.network import Network
from pgm.inference.tasks import Asked, maximised_by
from pgm.models.model import Graph

Order: TypeAlias = str | Iterable[Name] | Callable[[Graph], Iterable[Name]]


def checked_order(order: Order) -> Order:
    """The order, with any list copied so that later changes to it do nothing."""
    if isinstance(order, str):
        if order != "auto" and order not in HEURISTICS:
            raise InvalidQuestion(
                f"no order is called {order!r}; use {listing(['auto', *HEURISTICS])}, a list of names or a function"
            )
        return order
    return order if callable(order) else _listed(order)


def strategy_for(network: Network, order: Order, question: str, asked: Asked, evidence: Evidence) -> Strategy:
    if isinstance(order, str):
        return search if order == "auto" else greedily(HEURISTICS[order])

    def from_user(task: Task, inputs: Inputs, budget: Budget) -> Forward:
        return following(users_order(network, order, question, asked, evidence, task))(task, inputs, budget)

    return from_user


def users_order(network: Network, order: Order, question: str, asked: Asked, evidence: Evidence, task: Task) -> Ints:
    """From a list or a function, the variables that the task eliminates."""
    listed = ints(network.numbered(_listed(order(_interaction_graph(network, task))) if callable(order) else order))
    if not callable(order):
        eliminated = listed[~np.isin(listed, [*evidence.observed, *task.kept])]
        _check_sums_come_first(network, eliminated, maximised_by(network, question, asked, evidence))
    listed = _with_helpers(network, listed)
    listed = listed[np.argsort(task.roles[listed], kind="stable")]
    to_eliminate = (task.roles < KEPT).nonzero()[0]
    if len(missing := np.setdiff1d(to_eliminate, listed)):
        raise InvalidQuestion(f"the order leaves out {listing(network.named(missing))}, which must be eliminated")
    return listed[task.roles[listed] < KEPT]


def _listed(order: Iterable[Name]) -> list[Name]:
    if isinstance(order, str | set | frozenset) or not isinstance(order, Iterable):
        raise InvalidQuestion(f"an order must be a list of names, not {order!r}")
    try:
        return as_names(list(order))
    except InvalidQuestion as error:
        raise InvalidQuestion(f"in the order, {error}") from None


def _check_sums_come_first(network: Network, order: Ints, maximised: list[int]) -> None:
    is_maximised = np.isin(order, maximised)
    if len(wrong := (is_maximised[:-1] & ~is_maximised[1:]).nonzero()[0]):
        early, late = network.named(order[wrong[0] : wrong[0] + 2])
        raise InvalidQuestion(
            f"the order maximises {early!r} before it sums out {late!r}, which answers another question; "
            "put every summed variable first"
        )


def _with_helpers(network: Network, order: Ints) -> Ints:
    """A gate's helper goes as soon as the parents on both sides of it have."""
    turn = np.full(len(network.variables), -1.0)
    turn[order] = np.arange(len(order))
    helpers = range(network.n_visible, len(network.variables))
    for helper in helpers:
        turn[helper] = max(turn[network.scopes[table][-2]] for table in network.tables_of[helper]) + 0.5
    order = np.concatenate([order, ints(helpers)])
    return order[np.argsort(turn[order], kind="stable")]


def _interaction_graph(network: Network, task: Task) -> Graph:
    """The question's free variables, joined where they share a table."""
    import networkx as nx

    graph: Graph = nx.Graph()
    for number in (task.roles[: network.n_visible] != ABSENT).nonzero()[0]:
        variable, role = network.variables[number], task.roles[number]
        graph.add_node(variable.name, size=variable.size, kept=bool(role == KEPT), maximised=bool(role == MAXIMISED))
    for table in task.tables[task.tables < len(network.visible_scopes)]:
        graph.add_edges_from(combinations(filter(graph.has_node, network.named(network.visible_scopes[table])), 2))
    return graph
