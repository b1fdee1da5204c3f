"""Which tables a question needs. This never depends on the observed states, so plans are reused."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from pgm.inference.lowering.network import Network


class Relevant(NamedTuple):
    tables: Collection[int]
    variables: Collection[int]


def without_barren(network: Network, needed: Iterable[int]) -> Relevant:
    """In a DGM, these variables and their ancestors: summing out any other gives exactly one."""
    if not network.is_directed:
        return Relevant(range(network.n_tables), range(len(network.variables)))
    found = ancestral(network, needed)
    return Relevant(found, found)


def ancestral(network: Network, variables: Iterable[int]) -> set[int]:
    """These variables and their ancestors."""
    found = set(variables)
    waiting = list(found) if len(found) < len(network.variables) else []
    while waiting:
        for parent in network.scopes[waiting.pop()]:
            if parent not in found:
                found.add(parent)
                waiting.append(parent)
    return found


def connected(
    network: Network,
    tables: Collection[int],
    asked: Iterable[int],
    observed: Collection[int],
    weighted: Collection[int],
) -> Relevant:
    """Those of the tables, and the free variables, that can change the posterior of the asked.

    A part that the evidence cuts off only scales the answer, unless it scales it by zero. So a
    part stays if it has soft evidence, or a zero that the evidence could select.
    """
    hard, seen = set(observed), {*observed, *weighted}
    needed = {table for table in network.tables_with_zeros if table in tables}
    if network.is_directed:  # where a table's rows sum to one unless its own variable is seen
        needed &= seen
    found = {*asked, *weighted, *(each for table in needed for each in network.scopes[table])}
    found -= hard
    waiting = list(found)
    while waiting:
        for table in network.tables_of[waiting.pop()]:
            if table in tables and table not in needed:
                needed.add(table)
                for variable in network.scopes[table]:
                    if variable not in found and variable not in hard:
                        found.add(variable)
                        waiting.append(variable)
    return Relevant(needed, found)
