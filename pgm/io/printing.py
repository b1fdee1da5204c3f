"""Turning names and numbers into text, or refusing what a format cannot hold."""

import re
import unicodedata
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from pgm.errors import FormatError, listing, warn_caller
from pgm.factors.factor import Factor, fits_floats
from pgm.factors.intervals import intervals_in
from pgm.factors.variable import Name, repeated
from pgm.io.describing import held
from pgm.models.descriptions import BLANK, Description
from pgm.models.dgm import DGM
from pgm.models.gates import Rule
from pgm.models.influence import InfluenceDiagram, Utility
from pgm.models.model import Model


class Dialect(NamedTuple):
    """What a format holds. Where it has titles, a name that it cannot hold becomes one."""

    kind: str
    name_pattern: str
    state_pattern: str
    holds: Collection[str]  # "decisions", parts of a Description, and places of its extras
    holds_gate: Callable[[Rule], bool] = lambda _: False


class Node(NamedTuple):
    """A variable of a DGM, as text.

    `rows` has one for each joint state of the parents, the last fastest.
    """

    name: str
    states: list[str]
    parents: list["Node"]
    rows: list[str]
    kind: str  # "chance"; "decision", which has no rows; or "utility", which has no states
    description: Description
    gate: Rule | None = None  # in place of the rows


def nodes_of(model: Model, dialect: Dialect) -> tuple[dict[Name, Node], Description]:
    """With the model's own description."""
    kind, net = dialect.kind, _directed(model, dialect)
    utilities: Mapping[Name, Utility] = getattr(model, "utilities", {})
    listed = [*net.variables, *utilities]
    spelt = _spelt(listed, dialect.name_pattern, "title" in dialect.holds, kind, "name", "")
    names, renamed = dict(zip(listed, spelt, strict=True)), []
    gates = {name: rule for name, rule in net.rules.items() if dialect.holds_gate(rule)}
    tables = {each.variables[-1].name: each for each in net.factors}
    nodes = dict[Name, Node]()
    for name in net.topological_order():
        labels, may_rename = net.variables[name].states, "state_labels" in dialect.holds
        states = _spelt(labels, dialect.state_pattern, may_rename, kind, "state", f" of {name!r}")
        rows = rows_of(tables[name], kind) if name in tables and name not in gates else []
        parents = [nodes[each] for each in net.parents(name)]
        role = "chance" if name in tables else "decision"
        nodes[name] = Node(names[name], states, parents, rows, role, BLANK, gates.get(name))
    for name, utility in utilities.items():
        rows = list(map(repr, utility.values.ravel().tolist()))
        parents = [nodes[each] for each in utility.names]
        nodes[name] = Node(names[name], [], parents, rows, "utility", BLANK)

    in_full = [name for name in net.rules if name not in gates]
    also = [f"the gates of {listing(in_full)}, whose tables are written in full"] * bool(in_full)
    descriptions = held(model, kind, dialect.holds, also)
    for name, node in nodes.items():
        own = descriptions.get(name, BLANK)
        labels = net.variables[name].states if node.states else ()
        if node.name != str(name):
            own = replace(own, title=own.title or str(name))
            renamed.append(f"{name!r} as {node.name}")
        found = intervals_in(labels) if labels and "intervals" in dialect.holds else None
        if found and not own.intervals:
            own = replace(own, intervals=tuple(found.edges.tolist()))
        if node.states != (texts := list(map(str, labels))):
            own = replace(own, state_labels=own.state_labels or tuple(texts))
            if (
                (own.intervals or own.state_values)
                and own.state_labels == tuple(texts)
                and not node.gate
            ):
                node = node._replace(states=[""] * len(texts))  # their numbers stand for them
            else:
                renamed.append(f"the states of {name!r} as {' '.join(node.states[:3])}")
        nodes[name] = node if own is BLANK else node._replace(description=own)
    if renamed:
        more = ", and more" * (len(renamed) > 3)
        warn_caller(f"{kind} needs identifiers, so it has {', '.join(renamed[:3])}{more}")
    return {name: nodes[name] for name in listed}, descriptions.get(None, BLANK)


def _directed(model: Model, dialect: Dialect) -> DGM:
    if isinstance(model, InfluenceDiagram) and "decisions" in dialect.holds:
        model = model.as_declared
    elif isinstance(model, DGM):
        model.check_complete()
    else:
        raise FormatError(
            f"{dialect.kind} holds only a DGM, and this is of the kind {type(model).__name__}"
        )
    if not model.variables:
        raise FormatError(f"{dialect.kind} cannot hold a model without variables")
    return model


def _spelt(
    labels: Sequence[Any], pattern: str, may_rename: bool, kind: str, what: str, owner: str
) -> list[str]:
    """Integers become their digits; other labels must be text that fits the pattern."""
    texts = list(map(str, labels))
    are_legal = [
        isinstance(label, str | int | np.integer) and re.fullmatch(pattern, text)
        for label, text in zip(labels, texts, strict=True)
    ]
    if not (all(are_legal) or may_rename):
        label = next(each for each, is_legal in zip(labels, are_legal, strict=True) if not is_legal)
        raise FormatError(f"{kind} cannot hold the {what} {label!r}{owner}")
    if len(set(texts)) < len(texts):
        raise FormatError(f"in {kind}, the {what} {repeated(texts)}{owner} would stand twice")
    taken, numbers = set(texts), count(2)
    for position in (position for position, is_legal in enumerate(are_legal) if not is_legal):
        unaccented = unicodedata.normalize("NFKD", texts[position]).encode("ascii", "ignore")
        stem = re.sub(r"\W+", "_", unaccented.decode()).strip("_")
        stem = text = stem if re.fullmatch(pattern, stem) else f"{what.capitalize()}_{stem}"
        while text in taken:
            text = f"{stem}_{next(numbers)}"
        texts[position] = text
        taken.add(text)
    return texts


def rows_of(factor: Factor, kind: str) -> list[str]:
    """The entries with every digit, parted by spaces, in rows along the last axis."""
    values = factor.values
    if not fits_floats(factor):
        raise FormatError(
            f"{kind} cannot hold the numbers of the factor over {factor.names}, which need logs"
        )
    rows = values.reshape(-1, values.shape[-1] if values.ndim else 1).tolist()
    return repr(rows)[2:-2].replace(",", "").split("] [")
