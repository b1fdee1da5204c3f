"""What follows from the marginals of a model's tables, whichever engine found them."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import cast

import numpy as np

from pgm.engine.evidence import Evidence
from pgm.engine.numerics import normalised
from pgm.engine.tables import logs_by_entry
from pgm.errors import InvalidQuestion, listing
from pgm.factors.checks import checked_shape
from pgm.factors.factor import Deferred, Factor, Structured, adopt, wrap_many
from pgm.factors.sparse import SparseRows
from pgm.inference.lowering.network import Network
from pgm.inference.lowering.terms import Term, holders_of, laid_over
from pgm.inference.questions import Asked
from pgm.inference.questions.table_marginals import TableMarginals
from pgm.results import FactorMarginals

MarginalsOf = Callable[[Network, Asked], TableMarginals]


def marginals_of_factors(network: Network, marginals_of: MarginalsOf) -> FactorMarginals:
    """An expanded factor's variables meet in no one table until it is written out."""

    @cache
    def up_to(n_entries: int) -> list[Factor]:
        smaller = network.written_out(lambda each: math.prod(each.expansion.sizes) <= n_entries)
        return marginals_of_factors(smaller, marginals_of)

    def written_out(number: int) -> Factor:
        return up_to(math.prod(network.expanded[number].expansion.sizes))[number]

    found, variables = marginals_of(network, None), network.variables
    tables = network.by_table(found.entries)[: network.n_factors]
    scopes = [tuple([variables[each] for each in scope]) for scope in network.scopes[: len(tables)]]
    factors = FactorMarginals(wrap_many(scopes, tables, found.in_logs))
    if found.errors is not None:
        errors = enumerate(network.by_table(found.errors)[: len(tables)])
        factors.errors = [None if number in network.expanded else each for number, each in errors]
    for number, (factor, expansion, _, _) in network.expanded.items():
        if isinstance(expansion, SparseRows):
            rows = expansion.reweighted(tables[number], found.in_logs)
            factors[number] = Structured(factor.variables, rows, factor.title)
        else:
            factors[number] = Deferred(factor.variables, partial(written_out, number))
    return factors


def expected_sum(
    network: Network, terms: list[Term], marginals_of: MarginalsOf, has_joints: bool
) -> float:
    constant = sum(float(table) for scope, table in terms if not scope)
    terms = [each for each in terms if each.scope]
    if not has_joints:
        network = _with_holders_written_out(network, terms)
    network, holders = _with_holders(network, terms, has_joints)
    asked = None
    if network.is_directed:
        asked = tuple(sorted({each for holder in holders for each in network.scopes[holder]}))
    places, values = laid_over(network, terms, holders)
    return constant + float(marginals_of(network, asked).probabilities[places] @ values)


def entropy_of(network: Network, evidence: Evidence, marginals_of: MarginalsOf) -> float:
    """log Z less the mean log weight."""
    terms = [Term((each,), evidence.soft[each]) for each in evidence.soft]
    network, holders = _with_holders(network.without_noisy_helpers, terms, False)
    found = marginals_of(network, None)
    places, log_likelihoods = laid_over(network, terms, holders)
    # A huge log would magnify the rounding in a table's total.
    chances = normalised(found.probabilities, np.diff(network.stored.starts[:-1]))
    chances = np.concatenate([chances, chances[places]])
    logs = np.concatenate([logs_by_entry(network.stored), log_likelihoods])
    return max(found.log_partition - float(chances[chances > 0.0] @ logs[chances > 0.0]), 0.0)


def _with_holders_written_out(network: Network, terms: list[Term]) -> Network:
    if not network.expanded:
        return network
    pairs = zip(terms, holders_of(network, terms), strict=True)
    homeless = [set(term.scope) for term, holder in pairs if holder is None]
    return network.written_out(lambda each: any(scope.issubset(each.own) for scope in homeless))


def _with_holders(
    network: Network, terms: list[Term], has_joints: bool
) -> tuple[Network, list[int]]:
    """A term that no table holds gets a table of ones."""
    holders = holders_of(network, terms, anywhere=not has_joints)
    pairs = zip(terms, holders, strict=True)
    if not (scopes := dict.fromkeys(term.scope for term, holder in pairs if holder is None)):
        return network, cast("list[int]", holders)
    for scope in scopes:
        if len(scope) > 1 and not has_joints:
            raise InvalidQuestion(
                f"no factor has all of {listing(network.named(scope))}, "
                "and an approximate engine has no other joint posteriors"
            )
    variables = [tuple(network.variables[each] for each in scope) for scope in scopes]
    extras = [adopt(each, np.ones(checked_shape(each))) for each in variables]
    return _with_holders(Network(network.snapshot._replace(extras=extras)), terms, has_joints)
