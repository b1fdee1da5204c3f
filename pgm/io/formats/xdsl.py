"""GeNIe's XDSL."""

from collections.abc import Callable, Collection, Mapping
from graphlib import TopologicalSorter

import numpy as np

from pgm.errors import FormatError, InvalidModel
from pgm.factors.variable import Name, Variable
from pgm.io.assembly import Assembly, interval_labels, listed_outcomes
from pgm.io.describing import PARTS, digits
from pgm.io.elements import Element
from pgm.io.formats import genie
from pgm.io.formats.genie import extras_by_tag, parent_of, tagged
from pgm.io.printing import Dialect, Node, nodes_of
from pgm.models.descriptions import Extra
from pgm.models.gates import Family, NoisyMax, Rule
from pgm.models.model import Model
from pgm.models.noisy_max import GateChain

_ID = r"[^\W0-9_]\w*"  # SMILE's identifiers start with a letter
_NUMBERS = {"cpt": "probabilities", "utility": "utilities"}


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
    genie.read_descriptions(root, assembly)
    if root.all("dynamic") or any("dynamic" in each.attributes for each in nodes):
        from pgm.io.formats.xdsl_temporal import in_time  # late, since it brings the engine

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
    """States without ids are named by their labels, their intervals, or their values."""
    ids = [state.attributes.get("id", "") for state in element.all("state")]
    if any(ids):
        return ids
    labels = [state.attributes.get("label", "") for state in element.all("state")]
    if len(set(labels) - {""}) == len(ids):
        return labels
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


def write_xdsl(
    model: Model,
    plate: Collection[Name] = (),
    temporal: Callable[[Mapping[Name, Node]], list[Extra]] | None = None,
) -> str:
    """A dynamic network has names on its `plate`, and makes the `temporal` tables."""
    holds = ["decisions", "xdsl", "genie", *PARTS]
    dialect = Dialect(
        "XDSL", _ID, _ID, holds, lambda rule: rule.is_deterministic or _is_noisy_max(rule)
    )
    by_name, whole = nodes_of(model, dialect)
    if single := [name for name, node in by_name.items() if len(node.states) == 1]:
        raise FormatError(f"XDSL cannot hold {single[0]!r}, which has only one state")
    by_id = {each.name: each for each in by_name.values()}
    # GeNIe wants parents before their children.
    parents_of = {name: [each.name for each in node.parents] for name, node in by_id.items()}
    nodes = [by_id[name] for name in TopologicalSorter(parents_of).static_order()]
    repeating = {by_name[name].name for name in plate}
    settings, slices, properties, rest = extras_by_tag(
        whole, "xdsl", "smile", "slices", "properties"
    )
    sections = [
        *properties,
        parent_of("nodes", (_definition(each, each.name in repeating) for each in nodes)),
        *([parent_of("dynamic", temporal(by_name), *slices, numslices="10")] if temporal else []),
        *rest,
        genie.extensions(nodes, whole),
    ]
    root = parent_of("smile", sections, *settings, version="1.0", id="network", numsamples="10000")
    return "\n".join(['<?xml version="1.0" encoding="UTF-8"?>', *genie.as_xml(root, 0), ""])


def _definition(node: Node, repeats: bool) -> Extra:
    own, tag = node.description, node.kind.replace("chance", "cpt")
    settings, flags, rest = extras_by_tag(own, "xdsl", "node", "states")
    usual = interval_labels(list(map(digits, own.intervals))) or list(map(digits, own.state_values))
    labels = () if list(own.state_labels) == usual and not any(node.states) else own.state_labels
    states = [
        parent_of(
            "state",
            [],
            *(flags[0].children[position : position + 1] if flags else ()),
            id=state,
            **({"label": labels[position]} if labels and labels[position] else {}),
        )
        for position, state in enumerate(node.states)
    ]
    if isinstance(node.gate, GateChain) and _is_noisy_max(node.gate):
        tag, numbers = "noisymax", _noisy_max_parts(node.gate)
    elif node.gate:
        outcomes = node.gate.as_kept().values.argmax(axis=-1).ravel().tolist()
        tag, numbers = (
            "deterministic",
            tagged("resultingstates", (node.states[each] for each in outcomes)),
        )
    else:
        numbers = tagged(_NUMBERS.get(tag, ""), node.rows)
    parents = tagged("parents", (each.name for each in node.parents))
    children = [*states, *genie.scale_of(own), *parents, *numbers, *rest]
    return parent_of(
        tag, children, *settings, id=node.name, **({"dynamic": "plate"} if repeats else {})
    )


def _is_noisy_max(rule: Rule) -> bool:
    """As SMILE has it: the first state is the highest, and each parent has one of no effect."""
    return (
        isinstance(rule, GateChain)
        and list(rule.levels) == sorted(rule.levels, reverse=True)
        and all((~effect[:, 1:].any(axis=1)).any() for effect in rule.effects)
    )


def _noisy_max_parts(gate: GateChain) -> list[Extra]:
    """Each parent's last row is for a state of no effect."""
    strengths, rows = [], []
    for effect in gate.effects:
        order = np.argsort(~effect[:, 1:].any(axis=1), kind="stable")
        strengths += np.argsort(order).tolist()
        rows += effect[order, ::-1].ravel().tolist()
    numbers = map(repr, rows + gate.leak[::-1].tolist())
    return tagged("strengths", map(str, strengths)) + tagged("parameters", numbers)
