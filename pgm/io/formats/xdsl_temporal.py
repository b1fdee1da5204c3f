"""Reading the temporal nodes of GeNIe's XDSL."""

import numpy as np

from pgm.chains.dynamic.network import DynamicNetwork
from pgm.chains.dynamic.template import Previous
from pgm.errors import InvalidModel
from pgm.io.assembly import Assembly
from pgm.io.describing import LOST
from pgm.io.elements import Element
from pgm.models.descriptions import Extra
from pgm.models.dgm import DGM
from pgm.models.model import Model


def in_time(first_step: Model, root: Element, assembly: Assembly) -> DynamicNetwork:
    """From the nodes of an XDSL file, and its `dynamic` section."""
    if not isinstance(first_step, DGM):
        raise InvalidModel("a dynamic network cannot have decisions or utilities")
    nodes = {each.attributes["id"]: each for each in root.one("nodes").children}
    later: dict[str, Element] = {}
    for element in (child for section in root.all("dynamic") for child in section.children):
        assembly.place, name = element.place, element.attributes.get("id", "")
        is_temporal = name in nodes and nodes[name].attributes.get("dynamic") == "plate"
        if (
            element.tag != "cpt"
            or not is_temporal
            or later.setdefault(name, element) is not element
        ):
            raise InvalidModel(
                f"{name!r} can have one temporal cpt, and only on the plate; unroll it in GeNIe"
            )
    net = DynamicNetwork()
    for name in first_step.topological_order():
        assembly.place, variable = nodes[name].place, first_step.variables[name]
        table, parents = first_step.table(name), first_step.parents(name)
        if (kind := nodes[name].attributes.get("dynamic")) is None:
            net.add_static(name, variable.states, table, parents)
        elif kind != "plate":
            raise InvalidModel(
                f"{name!r} is a temporal node of the kind {kind}; unroll it in GeNIe first"
            )
        elif name not in later:
            net.add(name, variable.states, table, parents)
        else:
            element = later[name]
            assembly.place, order = element.place, element.attributes.get("order", "")
            lag = int(order) if order.isdecimal() and len(order) < 9 else 0
            first_step.check_known(earlier := element.words("parents"))
            family = tuple(first_step.variables[each] for each in (*parents, *earlier, name))
            numbers = assembly.numbers(
                element.one("probabilities").text, assembly.reserve_table(family), variable
            )
            usual = np.reshape(np.array(numbers, float), [each.size for each in family])
            net.add(
                name,
                variable.states,
                usual,
                [*parents, *(Previous(each, lag) for each in earlier)],
                table,
            )
    net.check_tables()
    net.keep_descriptions(first_step.descriptions)
    if first_step.rules:
        lost = Extra(LOST, "the gates, whose tables are written in full")
        net.describe(extras=[*net.description().extras, lost])
    return net
