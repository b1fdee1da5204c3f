"""Dynamic networks in JSON, and as the nodes that XDSL writes."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from pgm.chains.dynamic.network import DynamicNetwork
from pgm.chains.dynamic.template import Previous
from pgm.documents import Reader, check_keys, headed, label_in, labels_in, plain
from pgm.errors import FormatError, InvalidModel
from pgm.factors.factor import Factor, fits_floats
from pgm.factors.variable import Name
from pgm.io.describing import PARTS, describe_from_json, json_entries
from pgm.io.formats.genie import parent_of, tagged
from pgm.io.formats.xdsl import write_xdsl
from pgm.io.printing import Node, rows_of
from pgm.models.descriptions import Extra
from pgm.models.dgm import dgm_of


def read_dynamic_json(document: Any, reader: Reader) -> DynamicNetwork:
    net = DynamicNetwork()
    with reader.at("at the top"):
        check_keys(document, ["format", "version", "kind", "variables", *PARTS])
        describe_from_json(net, None, document)
        entries = list(document["variables"])
    for number, entry in enumerate(entries):
        with reader.at(f"variables[{number}]"):
            is_static = isinstance(entry, dict) and entry.get("static") is True
            check_keys(
                entry,
                [
                    "name",
                    "states",
                    "parents",
                    "table",
                    *PARTS,
                    *(["static"] if is_static else ["first", "early"]),
                ],
            )
            name, states = label_in(entry["name"]), labels_in(entry["states"])
            if not isinstance(listed := entry.get("parents", []), list):
                raise InvalidModel("parents must be a list")
            parents = list(map(_parent_in, listed))
            if is_static:
                net.add_static(name, states, entry.get("table"), parents)
            else:
                net.add(
                    name,
                    states,
                    entry.get("table"),
                    parents,
                    entry.get("first"),
                    dict(entry.get("early", [])),
                )
            describe_from_json(net, name, entry)
    with reader.at("variables"):
        net.check_tables()
    return net


def _parent_in(entry: Any) -> Any:
    if not isinstance(entry, dict):
        return label_in(entry)
    check_keys(entry, ["previous", "lag"])
    return Previous(label_in(entry["previous"]), entry.get("lag", 1))


def write_dynamic_json(net: DynamicNetwork) -> str:
    entries, described = [], json_entries(net)
    for name, (variable, parents, tables, is_static) in net.declarations.items():
        if not all(each is None or fits_floats(each) for each in tables.values()):
            raise FormatError(f"a file cannot hold the numbers of {name!r}, which need logs")
        *earlier, (_, table) = (
            (step, each and each.values.tolist()) for step, each in tables.items()
        )
        entry = {
            "name": plain(name),
            "states": plain(variable.states),
            "static": is_static or None,
            "parents": [
                {"previous": plain(each), "lag": lag} if lag else plain(each)
                for each, lag in parents
            ],
            "table": table,
            "first": earlier[0][1] if earlier else None,
            "early": earlier[1:] or None,
            **described(name),
        }
        entries.append({key: value for key, value in entry.items() if value is not None})
    heading = json.dumps(
        headed({"kind": "dynamic_network", **described(None)}), ensure_ascii=False
    )[1:-1]
    lines = ",".join(f"\n    {json.dumps(each, ensure_ascii=False)}" for each in entries)
    return f'{{\n  {heading},\n  "variables": [{lines}\n  ]\n}}\n'


def write_dynamic_xdsl(net: DynamicNetwork) -> str:
    template, declared = net.template, net.declarations
    first_step = dgm_of(each.table for each in template.stages if not each.start)
    first_step.keep_descriptions(net.descriptions)
    plate = [name for name, each in declared.items() if not each.is_static]
    later = []
    for stage in (each for each in template.stages if each.start and each.name in plate):
        earlier = [each for each, lag in stage.parents if lag]
        lags = [lag for _, lag in stage.parents]
        has_one_lag = set(lags) <= {0, stage.start} and len(declared[stage.name].tables) == 2
        if not has_one_lag or any(declared[each].is_static for each in earlier):
            raise FormatError(
                f"in XDSL, {stage.name!r} can have earlier parents at one lag, "
                "and none static; save it as .json"
            )
        axes, table = np.argsort(lags, kind="stable").tolist(), stage.table
        turned = Factor(
            [table.variables[axis] for axis in (*axes, -1)],
            table.values.transpose(*axes, len(axes)),
        )
        later.append((stage, earlier, tagged("probabilities", rows_of(turned, "XDSL"))))

    def temporal(nodes: Mapping[Name, Node]) -> list[Extra]:
        return [
            parent_of(
                "cpt",
                tagged("parents", (nodes[each].name for each in earlier)) + numbers,
                id=nodes[stage.name].name,
                order=str(stage.start),
            )
            for stage, earlier, numbers in later
        ]

    return write_xdsl(first_step, plate, temporal)
