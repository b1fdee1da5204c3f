"""GeNIe's XDSL."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from graphlib import TopologicalSorter

import numpy as np

from pgm.errors import FormatError, InvalidModel
from pgm.factors.variable import Variable
from pgm.io.assembly import Assembly, interval_labels, listed_outcomes
from pgm.io.elements import Element
from pgm.io.printing import nodes_of
from pgm.models.gates import Family, NoisyMax
from pgm.models.model import Model

_ID = r"[^\W0-9_]\w*"  # SMILE's identifiers start with a letter
_NUMBERS = {"cpt": "probabilities", "utility": "utilities"}
_LOOK = (
    '<interior color="ffffff" /><outline color="000000" /><font color="000000" '
    'name="Arial" size="8" />'
)


def read_xdsl(root: Element, assembly: Assembly) -> None:
    assembly.place, nodes = root.place, root.one("nodes").children
    sums = [each for each in nodes if each.tag == "mau"]
    nodes = [each for each in nodes if each.tag != "mau"]
    for element in nodes:
        assembly.place, name = element.place, element.attributes.get("id", "")
        if element.tag not in ("cpt", "deterministic", "noisymax", "decision", "utility"):
            raise InvalidModel(
                f"{name!r} is a {element.tag} node; "
                "pgm reads only cpt, deterministic, noisymax, decision, utility and mau nodes"
            )
        assembly.declare(name, _states(element), element.tag)
    if root.all("dynamic") or any("dynamic" in each.attributes for each in nodes):
        from pgm.io.formats.dynamic import in_time  # late, since it brings the engine

        assembly.finish = lambda first_step: in_time(first_step, root, assembly)
    for element in nodes:
        assembly.place = element.place
        *_, child = family = assembly.family(element.attributes["id"], element.words("parents"))
        if element.tag == "noisymax":
            assembly.set_gate(family, _noisy_max(element, family, assembly))
        elif element.tag in _NUMBERS:
            text = element.one(_NUMBERS[element.tag]).text
            assembly.set_table(
                family, assembly.numbers(text, assembly.reserve_table(family), child)
            )
        elif element.tag == "deterministic":
            assembly.set_gate(family, listed_outcomes(family, element.words("resultingstates")))
    _weigh_utilities(
        sums, {each.attributes["id"] for each in nodes if each.tag == "utility"}, assembly
    )


def _weigh_utilities(sums: list[Element], utilities: set[str], assembly: Assembly) -> None:
    """A mau node is a weighted sum of utilities and of earlier such sums."""
    weights = assembly.utility_weights
    names = [each.attributes.get("id", "") for each in sums]
    unweighed = utilities | set(names)
    for name, element in reversed(list(zip(names, sums, strict=True))):
        assembly.place, parents = element.place, element.words("parents")
        unweighed.discard(name)
        if element.all("expression") or not unweighed.issuperset(parents):
            raise InvalidModel(f"{name!r} must be a weighted sum of utilities that stand before it")
        shares = assembly.numbers(element.one("weights").text, len(parents), Variable(name, 1))
        for parent, share in zip(parents, shares, strict=True):
            weights[parent] = weights.get(parent, 0.0) + float(share) * weights.get(name, 1.0)


def _states(element: Element) -> list[str]:
    """States without ids are named by their intervals, or by their values."""
    ids = [state.attributes.get("id", "") for state in element.all("state")]
    if any(ids):
        return ids
    labels = interval_labels(element.words("intervals")) or element.words("pointvalues")
    return labels if len(labels) == len(ids) else ids


def _noisy_max(element: Element, family: Family, assembly: Assembly) -> NoisyMax:
    """The child's first state is its highest.

    `parameters` has a row for each state of each parent, without the leak, which comes last.
    `strengths` has the number of each state's row among its parent's.
    """
    *parents, child = family
    n_rows = sum(parent.size for parent in parents)
    rows = np.reshape(
        assembly.numbers(element.one("parameters").text, (n_rows + 1) * child.size, child),
        (-1, child.size),
    )
    strengths = assembly.numbers(" ".join(element.words("strengths")), n_rows, child)
    effects, start = [], 0
    for parent in parents:
        ranked = strengths[start : start + parent.size]
        if sorted(ranked) != list(range(parent.size)):
            raise InvalidModel(
                f"the strengths of {child.name!r} must list each state of {parent.name!r} once"
            )
        effects.append(rows[start + np.array(ranked, int)])
        start += parent.size
    return NoisyMax(effects, rows[-1], levels=child.states[::-1])


def write_xdsl(model: Model, plate: Collection[str] = (), temporal: Sequence[str] = ()) -> str:
    """A dynamic network has names on its `plate`, and `temporal` lines."""
    nodes = {node.name: node for node in nodes_of(model, "XDSL", _ID, _ID)}
    if single := [name for name, node in nodes.items() if len(node.states) == 1]:
        raise FormatError(f"XDSL cannot hold {single[0]!r}, which has only one state")
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<smile version="1.0" id="network" numsamples="10000">',
        "  <nodes>",
    ]
    depths: dict[str, int] = {}
    # GeNIe wants parents before their children.
    parents_of = {name: [each.name for each in node.parents] for name, node in nodes.items()}
    for name in TopologicalSorter(parents_of).static_order():
        node = nodes[name]
        depths[name] = max((depths[parent.name] + 1 for parent in node.parents), default=0)
        tag = node.kind.replace("chance", "cpt")
        repeats = ' dynamic="plate"' * (name in plate)
        lines += [
            f'    <{tag} id="{name}"{repeats}>',
            *(f'      <state id="{state}" />' for state in node.states),
        ]
        if node.parents:
            lines.append(
                f"      <parents>{' '.join(parent.name for parent in node.parents)}</parents>"
            )
        if node.rows:
            lines.append(f"      <{_NUMBERS[tag]}>{' '.join(node.rows)}</{_NUMBERS[tag]}>")
        lines.append(f"    </{tag}>")
    return "\n".join([*lines, "  </nodes>", *temporal, *_layout(depths), "</smile>", ""])


def _layout(depths: dict[str, int]) -> Iterator[str]:
    """The nodes in layers.

    Without this section they would lie on one spot, and pyAgrum refuses the file.
    """
    yield '  <extensions>\n    <genie version="1.0" app="pgm" name="network">'
    in_layer: Counter[int] = Counter()
    for name, depth in depths.items():
        x, y = 20 + 140 * in_layer[depth], 20 + 90 * depth
        in_layer[depth] += 1
        position = f"<position>{x} {y} {x + 110} {y + 45}</position>"
        yield f'      <node id="{name}"><name>{name}</name>{_LOOK}{position}</node>'
    yield "    </genie>\n  </extensions>"
