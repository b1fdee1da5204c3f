"""Summarise a model: its size, and each variable's states and parents or neighbours."""

import math
from argparse import ArgumentParser, Namespace

from pgm.cli import options
from pgm.factors.variable import Variable
from pgm.models.dgm import DGM
from pgm.models.influence import InfluenceDiagram
from pgm.models.model import Model
from pgm.models.structure import spelt

_MOST_STATES_SHOWN = 8
_MOST_ENTRIES_COUNTED = 10**15  # a constraint's can have thousands of digits


def configure(parser: ArgumentParser) -> None:
    options.add_model(parser)


def run(arguments: Namespace) -> None:
    model = options.Typed(arguments).model
    structure = model.structure
    notes = (
        {name: rule.title for name, rule in model.rules.items()} if isinstance(model, DGM) else {}
    )
    if isinstance(model, InfluenceDiagram):
        notes = dict.fromkeys(model.decisions, "decision")
    print(_size_of(model))
    for name, variable in model.declared.items():
        near = ", ".join(map(str, [*structure.parents[name], *structure.neighbours[name]]))
        link = f"  {'<-' if structure.is_directed else '--'} {near}" if near else ""
        print(
            f"{name}: {_states_of(variable)}{link}"
            + (f"  ({notes[name]})" if name in notes else "")
        )
    for name, utility in model.utilities.items() if isinstance(model, InfluenceDiagram) else ():
        print(
            f"{name}: {utility.values.min():g} to {utility.values.max():g}"
            f"  <- {spelt(utility.names)}  (utility)"
        )


def _size_of(model: Model) -> str:
    structure = model.structure
    n_entries = sum(math.prod(each.size for each in factor.variables) for factor in model.factors)
    entries = f"{n_entries:,}" if n_entries < _MOST_ENTRIES_COUNTED else "over 10^15"
    arcs = f"{len(list(structure.edges())):,} arcs, " if structure.is_directed else ""
    return (
        f"{type(model).__name__}: {len(structure.names):,} variables, {arcs}"
        f"{len(model.factors):,} tables, {entries} entries in full"
    )


def _states_of(variable: Variable | None) -> str:
    if variable is None:
        return "?"
    rest = [f"... ({variable.size:,} in all)"] * (variable.size > _MOST_STATES_SHOWN)
    return " | ".join([*map(str, variable.states[:_MOST_STATES_SHOWN]), *rest])
