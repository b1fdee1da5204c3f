"""What a user knows about the arcs beforehand, checked and by number."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from pgm.arguments import checked_count
from pgm.errors import InvalidQuestion, TooLarge
from pgm.factors.variable import Name, Names, Variable, as_names, unknown_variable
from pgm.learn.structure.parents import MOST_CANDIDATES
from pgm.learn.structure.scoring import MOST_CELLS
from pgm.models.dgm import DGM
from pgm.models.model import Edges, edge_list
from pgm.runtime.ragged import Bools

MOST_VARIABLES = 5000

Tiers: TypeAlias = Iterable[Names] | None


class Rules(NamedTuple):
    required: list[list[int]]  # each variable's parents, which make no cycle
    is_allowed: Bools  # children x parents
    max_parents: int


def rules_for(
    variables: Mapping[Name, Variable],
    left_out: Mapping[Name, str],
    required: Edges = (),
    forbidden: Edges = (),
    tiers: Tiers = None,
    max_parents: int | None = None,
) -> Rules:
    if len(variables) > MOST_VARIABLES:
        raise TooLarge(
            f"there are {len(variables):,} columns; a search's limit is {MOST_VARIABLES:,}"
        )
    numbers = {name: number for number, name in enumerate(variables)}

    def number_of(name: Name) -> int:
        if name in left_out:
            raise InvalidQuestion(f"{name!r} is left out, since {left_out[name]}")
        if name not in numbers:
            raise unknown_variable(name, numbers)
        return numbers[name]

    is_allowed = ~np.eye(len(numbers), dtype=np.bool_)
    for parent, child in edge_list(forbidden)[1]:
        is_allowed[number_of(child), number_of(parent)] = False
    if isinstance(tiers, str | set | frozenset):
        raise InvalidQuestion(f"tiers are a list of lists of names, earliest first, not {tiers!r}")
    ranks = np.full(len(numbers), np.nan)  # a variable in no tier is free
    for rank, tier in enumerate(() if tiers is None else tiers):
        for name in as_names(
            list(tier) if isinstance(tier, tuple) and tier not in numbers else tier
        ):
            if ranks[number_of(name)] >= 0:
                raise InvalidQuestion(f"{name!r} is in two tiers")
            ranks[number_of(name)] = rank
    is_allowed &= ~(ranks[:, None] < ranks)

    most = MOST_CANDIDATES if max_parents is None else checked_count(max_parents, "max_parents")
    families: list[list[int]] = [[] for _ in numbers]
    for parent, child in DGM.from_graph(required).structure.edges():  # which refuses a cycle
        if not is_allowed[number_of(child), number_of(parent)]:
            raise InvalidQuestion(
                f"{parent} -> {child} is required, but forbidden or against the tiers"
            )
        families[number_of(child)].append(number_of(parent))
    sizes = [each.size for each in variables.values()]
    for name, size, family in zip(variables, sizes, families, strict=True):
        if len(family) > most:
            raise InvalidQuestion(
                f"{name!r} must have {len(family)} parents, but the most is {most}"
            )
        if (n_entries := size * math.prod(sizes[each] for each in family)) > MOST_CELLS:
            raise TooLarge(
                f"the table of {name!r} would have {n_entries:,} entries; "
                f"the limit for scoring is {MOST_CELLS:,}"
            )
    return Rules(families, is_allowed, min(most, MOST_CANDIDATES))
