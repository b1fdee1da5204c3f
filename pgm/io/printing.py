"""Turning names and numbers into text, or refusing what a format cannot hold."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from pgm.errors import FormatError
from pgm.factors.factor import Factor, fits_floats
from pgm.factors.variable import Name, repeated
from pgm.models.dgm import DGM
from pgm.models.influence import InfluenceDiagram, Utility
from pgm.models.model import Model


class Node(NamedTuple):
    """A variable of a DGM, as text.

    `rows` has one for each joint state of the parents, the last fastest.
    """

    name: str
    states: list[str]
    parents: list["Node"]
    rows: list[str]
    kind: str = "chance"  # or "decision", which has no rows, or "utility", which has no states


def nodes_of(
    model: Model, kind: str, name_pattern: str, state_pattern: str, holds_decisions: bool = True
) -> list[Node]:
    """Integers become their digits; other labels must be text that fits the pattern."""
    utilities: Mapping[Name, Utility] = {}
    if isinstance(model, InfluenceDiagram) and holds_decisions:
        utilities, model = model.utilities, model.as_declared
    elif isinstance(model, DGM):
        model.check_complete()
    else:
        raise FormatError(
            f"{kind} holds only a DGM, and this is of the kind {type(model).__name__}"
        )

    def spelt(labels: list[object], pattern: str, what: str) -> list[str]:
        for label in labels:
            is_text_or_integer = isinstance(label, str | int | np.integer)
            if not (is_text_or_integer and re.fullmatch(pattern, str(label))):
                raise FormatError(f"{kind} cannot hold {what.format(repr(label))}")
        if len(set(texts := list(map(str, labels)))) < len(texts):
            raise FormatError(f"in {kind}, {what.format(repeated(texts))} would stand twice")
        return texts

    if not model.variables:
        raise FormatError(f"{kind} cannot hold a model without variables")
    listed = [*model.variables, *utilities]
    names = dict(zip(listed, spelt(listed, name_pattern, "the name {}"), strict=True))
    tables = {each.variables[-1].name: each for each in model.factors}
    nodes = dict[object, Node]()
    for name in model.topological_order():
        owner = repr(name).replace("{", "{{").replace("}", "}}")
        states = spelt(
            list(model.variables[name].states), state_pattern, f"the state {{}} of {owner}"
        )
        nodes[name] = Node(
            names[name],
            states,
            [nodes[each] for each in model.parents(name)],
            rows_of(tables[name], kind) if name in tables else [],
            "chance" if name in tables else "decision",
        )
    for name, utility in utilities.items():
        rows = list(map(repr, utility.values.ravel().tolist()))
        nodes[name] = Node(
            names[name], [], [nodes[each] for each in utility.names], rows, "utility"
        )
    return [nodes[name] for name in listed]


def rows_of(factor: Factor, kind: str) -> list[str]:
    """The entries with every digit, parted by spaces, in rows along the last axis."""
    values = factor.values
    if not fits_floats(factor):
        raise FormatError(
            f"{kind} cannot hold the numbers of the factor over {factor.names}, which need logs"
        )
    rows = values.reshape(-1, values.shape[-1] if values.ndim else 1).tolist()
    return repr(rows)[2:-2].replace(",", "").split("] [")
