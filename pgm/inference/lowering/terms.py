"""The terms of an expectation, each laid over a table whose marginal the sweeps give."""

import math
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np

from pgm.engine.arrays import Labelled, spread
from pgm.errors import InvalidQuestion, listing
from pgm.factors.factor import Factor
from pgm.factors.signed import check_finite, signed_table
from pgm.factors.variable import Name, Names, Variable
from pgm.inference.lowering.network import Network
from pgm.runtime.ragged import Floats, Ints, Ragged, ints

Terms: TypeAlias = Iterable[tuple[Names, Any] | Factor] | Mapping[Name, Any] | Factor


class Term(NamedTuple):
    scope: tuple[int, ...]
    table: Floats


def read_terms(network: Network, terms: Terms) -> list[Term]:
    read = [_term(network, names, table) for names, table in _pairs(network, terms)]
    if read and not np.isfinite(np.concatenate([each.table for each in read], axis=None)).all():
        scope, table = next(each for each in read if not np.isfinite(each.table).all())
        variables = [network.variables[each] for each in scope]
        check_finite(variables, table, _described(variables))
    return read


def _pairs(network: Network, terms: Terms) -> Iterator[tuple[Names, Any]]:
    if isinstance(terms, Mapping):  # whose keys cannot be lists
        for key, table in terms.items():
            yield list(key) if isinstance(key, tuple) and key not in network.numbers else key, table
        return
    is_several = isinstance(terms, Iterable) and not isinstance(terms, str | Factor)
    for term in cast("Iterable[Any]", terms if is_several else [terms]):
        if isinstance(term, tuple | list) and len(term) == 2:
            yield term[0], term[1]
        elif isinstance(term, Factor):
            yield term.names, term
        else:
            raise InvalidQuestion(
                f"terms is a list of (names, table) pairs or Factors, but it has {term!r:.60}"
            )


def _term(network: Network, names: Names, table: Any) -> Term:
    scope = network.numbered(names)
    variables = [network.variables[each] for each in scope]
    shape = tuple([each.size for each in variables])
    if type(table) is not np.ndarray or table.dtype.kind != "f" or table.shape != shape:
        table = signed_table(variables, table, _described(variables))
    return Term(scope, table)


def _described(variables: list[Variable]) -> str:
    return f"the term over ({listing(each.name for each in variables)})"


def holders_of(network: Network, terms: list[Term], anywhere: bool = True) -> list[int | None]:
    """For each term, the smallest table that has all its variables.

    Unless it may be `anywhere`, a DGM's must be one of theirs, or it would bring in descendants.
    """

    def smallest(scope: tuple[int, ...]) -> int | None:
        near = min((network.tables_of[each] for each in scope), key=len)
        tables = scope if network.is_directed and not anywhere else near
        holders = (each for each in tables if set(scope).issubset(network.scopes[each]))
        return min(holders, key=lambda each: math.prod(network.shapes[each]), default=None)

    same = {tuple(scope): table for table, scope in enumerate(network.scopes)} if terms else {}
    return [same[scope] if scope in same else smallest(scope) for scope, _ in terms]


def laid_over(network: Network, terms: list[Term], holders: list[int]) -> tuple[Ints, Floats]:
    """Entries of the stored tables, and what each one's probability is multiplied by."""
    tables = [np.empty(0)]
    for (scope, table), holder in zip(terms, holders, strict=True):
        if list(scope) != (axes := network.scopes[holder]):
            table = np.broadcast_to(spread(Labelled(table, scope), axes), network.shapes[holder])
        tables.append(table)
    starts = network.stored.starts
    return Ragged(starts, starts).positions(ints(holders)).items, np.concatenate(tables, axis=None)
