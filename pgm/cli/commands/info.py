"""Summarise a model: its size, and each variable's states and parents or neighbours."""

import math
from argparse import ArgumentParser, Namespace

from pgm.cli import options
from pgm.models.dgm import DGM

_MOST_STATES_SHOWN = 8


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)


def run(arguments: Namespace) -> None:
    model = options.Typed(arguments).model
    structure, variables = model.structure, model.variables
    rules = model.rules if isinstance(model, DGM) else {}
    links = (
        f"{len(list(structure.edges())):,} arcs"
        if structure.is_directed
        else f"{len(structure.scopes):,} scopes"
    )
    n_entries = sum(math.prod(each.size for each in factor.variables) for factor in model.factors)
    print(
        f"{type(model).__name__}: {len(structure.names):,} variables, {links}, "
        f"{len(model.factors):,} tables, {n_entries if n_entries < 10**15 else 10**15:,}"
        f"{' or more' * (n_entries >= 10**15)} entries in full"
    )
    for name in structure.names:
        states = (
            [str(each) for each in variables[name].states[: _MOST_STATES_SHOWN + 1]]
            if name in variables
            else ["?"]
        )
        if len(states) > _MOST_STATES_SHOWN:
            states[-1] = f"... ({variables[name].size:,} in all)"
        near = ", ".join(map(str, [*structure.parents[name], *structure.neighbours[name]]))
        link = f"  {'<-' if structure.is_directed else '--'} {near}" if near else ""
        print(
            f"{name}: {' | '.join(states)}{link}"
            + (f"  ({rules[name].title})" if name in rules else "")
        )
