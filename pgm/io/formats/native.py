"""Graphs in pgm's own JSON format, which holds their numbers exactly.

`docs/json.md` describes it.
"""

import json
from typing import Any, cast

import numpy as np

from pgm.documents import VERSION, Reader, check_keys, label_in, labels_in, plain
from pgm.errors import FormatError, InvalidModel, listing
from pgm.factors.checks import checked_variables
from pgm.factors.expansions import Expansion
from pgm.factors.factor import Factor, Structured, stored_form
from pgm.factors.variable import Name, Variable
from pgm.io.assembly import Assembly
from pgm.io.describing import PARTS, describe_from_json, json_entries
from pgm.io.extremes import factor_of, may_have_extremes
from pgm.io.formats.rules import (
    from_version_1,
    gate_entry,
    read_constraint,
    read_gate,
    read_sparse,
    rule_entry,
)
from pgm.io.json_text import parsed
from pgm.io.source import Source
from pgm.models.dgm import DGM
from pgm.models.gates import Gate
from pgm.models.influence import InfluenceDiagram, diagram_of
from pgm.models.model import Model
from pgm.models.undirected import MRF, FactorGraph, Undirected, convert

GRAPHS: dict[str, type[Model]] = {
    "dgm": DGM,
    "mrf": MRF,
    "factor_graph": FactorGraph,
    "influence_diagram": InfluenceDiagram,
}
_KINDS_OF_FACTOR = ["table", "log_table", "rows", "constraint", "gate"]
_MOST_COUNTED_STATES = 10_000_000  # in all the variables whose states are given as a number


def read_json(source: Source, members: dict[str, bytes] | None = None) -> Any:
    document, reader = parsed(source), Reader(source.name, members)
    reader.check_heading(document, [*GRAPHS, "dynamic_network", "hmm", "crf", "memm", "hmm_tagger"])
    if document["kind"] in GRAPHS:
        return GraphReader(reader, source).model(document)
    if document["kind"] == "dynamic_network":
        from pgm.io.formats.dynamic import read_dynamic_json  # late, since it brings the engine

        return read_dynamic_json(document, reader)
    return sequence_models().read_sequence_model(document, reader)


def sequence_models() -> Any:
    """Imported late, since a graph's file should not wait for the taggers."""
    from pgm.io.formats import sequence_models

    return sequence_models


class GraphReader:
    def __init__(self, reader: Reader, source: Source) -> None:
        self._reader, self._room = reader, Assembly(source)
        self._may_have_extremes = may_have_extremes(source.text)
        self._counted: dict[int, Expansion] = {}  # equal constraints share theirs

    def model(self, document: Any) -> Model:
        model = self._numbers(document)
        with self._reader.at("at the top"):
            describe_from_json(model, None, document)
        for key in ("variables", "utilities"):
            for number, entry in enumerate(document.get(key, [])):
                with self._reader.at(f"{key}[{number}]"):
                    describe_from_json(model, label_in(entry["name"]), entry)
        return model

    def _numbers(self, document: Any) -> Model:
        with self._reader.at("at the top"):
            has_decisions = document["kind"] == "influence_diagram"
            is_directed = has_decisions or document["kind"] == "dgm"
            check_keys(
                document,
                [
                    "format",
                    "version",
                    "kind",
                    "variables",
                    *([] if is_directed else ["factors", "links"]),
                    *(["utilities"] if has_decisions else []),
                    *PARTS,
                ],
            )
            entries = list(document["variables"])
            factors = list(document.get("factors", []))
            links = document.get("links", [])
        parents: dict[Name, list[Name]] = {}
        states, states_left = {}, _MOST_COUNTED_STATES
        for number, entry in enumerate(entries):
            with self._reader.at(f"variables[{number}]"):
                check_keys(
                    entry,
                    [
                        "name",
                        "states",
                        *(["parents", "table", "log_table", "gate"] if is_directed else []),
                        *(["decision"] if has_decisions else []),
                        *PARTS,
                    ],
                )
                if (name := label_in(entry["name"])) in parents:
                    raise InvalidModel(f"{name!r} is declared twice")
                parents[name] = labels_in(entry.get("parents", []))
                if "states" in entry:
                    is_counted = isinstance(entry["states"], int)
                    if (states_left := states_left - (entry["states"] if is_counted else 0)) < 0:
                        raise InvalidModel(
                            f"the file passes the limit of {_MOST_COUNTED_STATES:,} states"
                        )
                    given = entry["states"] if is_counted else labels_in(entry["states"])
                    states[name] = Variable(name, given).states
        with self._reader.at("variables"):
            net = DGM.from_parents(parents, states)
        known = dict(net.variables)
        if is_directed:
            for number, (entry, name) in enumerate(zip(entries, parents, strict=True)):
                with self._reader.at(f"variables[{number}] ({name!r})"):
                    if entry.keys() & {"table", "log_table", "gate"}:
                        net.set_table(
                            name,
                            self._table(
                                entry,
                                _variables(known, [*parents[name], name]),
                                document["version"],
                            ),
                        )
            return self._diagram(net, entries, document) if has_decisions else net
        tables = []
        for number, entry in enumerate(factors):
            with self._reader.at(f"factors[{number}]"):
                scope = _variables(known, labels_in(entry["variables"]))
                factor = self._factor(entry, checked_variables(scope), document["version"])
                tables.append(factor.named(entry.get("name")))
        with self._reader.at("links"):
            scopes = [tuple(labels_in(link)) for link in links]
            net.check_known(name for scope in scopes for name in scope)
        return convert(net, MRF if document["kind"] == "mrf" else FactorGraph, tables, scopes)

    def _diagram(self, net: DGM, entries: list[dict[str, Any]], document: Any) -> Model:
        tables, decisions = {each.variables[-1].name: each for each in net.factors}, {}
        for number, (entry, name) in enumerate(zip(entries, net.declared, strict=True)):
            with self._reader.at(f"variables[{number}] ({name!r})"):
                if (
                    entry.get("decision", False) is not (name not in tables)
                    or name not in net.variables
                ):
                    raise InvalidModel('it needs states, and either a table or "decision": true')
                if name not in tables:
                    decisions[name] = net.parents(name)
        diagram = diagram_of(net.variables, decisions, list({**tables, **net.rules}.values()))
        with self._reader.at("utilities"):
            utilities = list(document.get("utilities", []))
        for number, entry in enumerate(utilities):
            with self._reader.at(f"utilities[{number}]"):
                check_keys(entry, ["name", "parents", "table", *PARTS])
                parents = labels_in(entry.get("parents", []))
                diagram.add_utility(label_in(entry["name"]), entry["table"], parents)
        return diagram

    def _factor(self, entry: dict[str, Any], scope: tuple[Variable, ...], version: int) -> Factor:
        check_keys(entry, ["name", "variables", *_KINDS_OF_FACTOR])
        if len(entry.keys() & _KINDS_OF_FACTOR) != 1:
            raise InvalidModel(f"give just one of {listing(_KINDS_OF_FACTOR)}")
        if "constraint" in entry:
            factor: Structured = read_constraint(entry["constraint"], scope)
        elif "rows" in entry:
            factor = read_sparse(entry["rows"], scope)
        elif "gate" in entry and not scope:
            raise InvalidModel("a gate needs a variable for its child")
        else:
            table = self._table(entry, scope, version)
            return (
                table.rule_for(scope).as_kept()
                if isinstance(table, Gate)
                else cast("Factor", table)
            )
        if scope and id(factor.expansion) not in self._counted:
            self._counted[id(factor.expansion)] = factor.expansion
            self._room.reserve(factor.expansion.n_stored, scope[-1])
        return factor

    def _table(self, entry: dict[str, Any], scope: tuple[Variable, ...], version: int) -> Any:
        if len(entry.keys() & {"table", "log_table", "gate"}) != 1:
            raise InvalidModel("give just one of table, log_table and gate")
        if "table" in entry:
            return (factor_of if self._may_have_extremes else Factor)(scope, entry["table"])
        if "log_table" in entry:
            logs = np.array(entry["log_table"], object)
            return Factor.from_log(scope, np.where(logs == None, -np.inf, logs))  # noqa: E711
        keys = dict(entry["gate"])
        gate = read_gate(from_version_1(keys, scope) if version == 1 else keys, scope)
        self._room.reserve_gate(scope, gate)
        return gate


def _variables(known: dict[Name, Variable], names: list[Name]) -> tuple[Variable, ...]:
    if unknown := [name for name in names if name not in known]:
        raise InvalidModel(f"no variable with states is named {listing(unknown)}")
    return tuple(known[name] for name in names)


def write_json(model: Model) -> str:
    entries: dict[Name, dict[str, Any]] = {name: {"name": plain(name)} for name in model.declared}
    for name, variable in model.variables.items():
        entries[name]["states"] = plain(variable.states)
    described = json_entries(model)
    lists: dict[str, list[Any]] = {"variables": list(entries.values())}
    kind = next(word for word, each in GRAPHS.items() if isinstance(model, each))
    if isinstance(model, InfluenceDiagram):
        for name in model.decisions:
            entries[name]["decision"] = True
        lists["utilities"] = [
            {
                "name": plain(name),
                "parents": plain(tuple(each.names)),
                "table": each.values.tolist(),
                **described(name),
            }
            for name, each in model.utilities.items()
        ]
        model = model.as_declared
    if isinstance(model, DGM):
        for name in filter(model.parents, entries):
            entries[name]["parents"] = plain(tuple(model.parents(name)))
        rules = model.rules
        for table in model.factors:
            name = table.variables[-1].name
            entries[name] |= {"gate": gate_entry(rules[name])} if name in rules else _numbers(table)
    elif isinstance(model, Undirected):
        lists["factors"] = [
            {"variables": plain(tuple(each.names)), **_contents(each)} for each in model.factors
        ]
        if links := model.links:
            lists["links"] = [plain(tuple(link)) for link in links]
    for name, entry in entries.items():
        entry |= described(name)
    # One variable or factor a line reads well, and keeps differences small.
    parts = [f'"format": "pgm", "version": {VERSION}, "kind": "{kind}"']
    parts += (
        f'"{key}": {json.dumps(each, ensure_ascii=False)}' for key, each in described(None).items()
    )
    for key, items in lists.items():
        lines = ",".join(f"\n    {json.dumps(item, ensure_ascii=False)}" for item in items)
        parts.append(f'"{key}": [{lines}\n  ]')
    return "{\n  " + ",\n  ".join(parts) + "\n}\n"


def holds_labels_of(model: Model) -> bool:
    try:
        plain(
            tuple((name, variable and variable.states) for name, variable in model.declared.items())
        )
    except FormatError:
        return False
    return True


def _contents(factor: Factor) -> dict[str, Any]:
    contents = (isinstance(factor, Structured) and rule_entry(factor)) or _numbers(factor)
    return {"name": factor.name, **contents} if factor.name else contents


def _numbers(table: Factor) -> dict[str, Any]:
    values, in_logs = stored_form(table)
    if not in_logs:
        return {"table": values.tolist()}
    return {"log_table": np.where(values == -np.inf, np.array(None), values).tolist()}
