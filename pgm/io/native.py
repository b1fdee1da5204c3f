"""Graphs in pgm's own JSON format, which holds any of them exactly. `docs/json.md` describes it."""

import json
from typing import Any

import numpy as np

from pgm.errors import InvalidModel, listing
from pgm.factors.factor import Factor, stored_form
from pgm.factors.variable import Name, Variable
from pgm.io.assembly import Assembly
from pgm.io.document import VERSION, Reader, check_keys, label_in, labels_in, plain
from pgm.models.dgm import DGM
from pgm.models.gates import And, Gate, GateChain, NoisyMax, NoisyOr, Or
from pgm.models.model import Model
from pgm.models.undirected import MRF, FactorGraph, Undirected, convert

GRAPHS: dict[str, type[Model]] = {"dgm": DGM, "mrf": MRF, "factor_graph": FactorGraph}
_MOST_COUNTED_STATES = 10_000_000  # in all the variables whose states are given as a number
_GATE_KEYS = {
    "noisy_or": ["strengths", "leak", "off"],
    "noisy_max": ["effects", "leak", "levels"],
    "or": ["off"],
    "and": ["off"],
}


class GraphReader:
    def __init__(self, reader: Reader) -> None:
        self._reader, self._room = reader, Assembly(reader.source)

    def model(self, document: Any) -> Model:
        with self._reader.at("at the top"):
            is_directed = document["kind"] == "dgm"
            check_keys(
                document, ["format", "version", "kind", "variables", *([] if is_directed else ["factors", "links"])]
            )
            entries, factors, links = (
                list(document["variables"]),
                list(document.get("factors", [])),
                document.get("links", []),
            )
        parents: dict[Name, list[Name]] = {}
        states, states_left = {}, _MOST_COUNTED_STATES
        for number, entry in enumerate(entries):
            with self._reader.at(f"variables[{number}]"):
                check_keys(
                    entry, ["name", "states", *(["parents", "table", "log_table", "gate"] if is_directed else [])]
                )
                if (name := label_in(entry["name"])) in parents:
                    raise InvalidModel(f"{name!r} is declared twice")
                parents[name] = labels_in(entry.get("parents", []))
                if "states" in entry:
                    is_counted = isinstance(entry["states"], int)
                    if (states_left := states_left - (entry["states"] if is_counted else 0)) < 0:
                        raise InvalidModel(f"the file passes the limit of {_MOST_COUNTED_STATES:,} states")
                    states[name] = Variable(name, entry["states"] if is_counted else labels_in(entry["states"])).states
        with self._reader.at("variables"):
            net = DGM.from_parents(parents, states)
        known = dict(net.variables)
        if is_directed:
            for number, (entry, name) in enumerate(zip(entries, parents, strict=True)):
                with self._reader.at(f"variables[{number}] ({name!r})"):
                    if entry.keys() & {"table", "log_table", "gate"}:
                        net.set_table(name, self._table(entry, _variables(known, [*parents[name], name])))
            return net
        tables = []
        for number, entry in enumerate(factors):
            with self._reader.at(f"factors[{number}]"):
                check_keys(entry, ["variables", "table", "log_table"])
                tables.append(self._table(entry, _variables(known, labels_in(entry["variables"]))))
        with self._reader.at("links"):
            scopes = [tuple(labels_in(link)) for link in links]
            net.check_known(name for scope in scopes for name in scope)
        return convert(net, MRF if document["kind"] == "mrf" else FactorGraph, tables, scopes)

    def _table(self, entry: dict[str, Any], scope: tuple[Variable, ...]) -> Any:
        if len(entry.keys() & {"table", "log_table", "gate"}) != 1:
            raise InvalidModel("give just one of table, log_table and gate")
        if "table" in entry:
            return Factor(scope, entry["table"])
        if "log_table" in entry:
            logs = np.array(entry["log_table"], object)
            return Factor.from_log(scope, np.where(logs == None, -np.inf, logs))  # noqa: E711
        gate = _gate(dict(entry["gate"]), scope)
        self._room.reserve(gate.n_entries(scope), scope[-1])
        return gate


def _gate(entry: dict[str, Any], family: tuple[Variable, ...]) -> Gate:
    if entry["type"] not in _GATE_KEYS:
        raise InvalidModel(f"a gate's type is one of {listing(_GATE_KEYS)}")
    check_keys(entry, ["type", *_GATE_KEYS[entry["type"]]])
    if entry["type"] == "noisy_max":
        return NoisyMax(entry["effects"], entry.get("leak"), labels_in(entry["levels"]) if "levels" in entry else None)
    off = dict(map(labels_in, entry.get("off", [])))
    if entry["type"] == "noisy_or":
        return NoisyOr(entry["strengths"], entry.get("leak", 0.0), off)
    return Or(off) if entry["type"] == "or" else And(off)


def _variables(known: dict[Name, Variable], names: list[Name]) -> tuple[Variable, ...]:
    if unknown := [name for name in names if name not in known]:
        raise InvalidModel(f"no variable with states is named {listing(unknown)}")
    return tuple(known[name] for name in names)


def write_json(model: Model) -> str:
    structure, variables = model.structure, model.variables
    entries: dict[Name, dict[str, Any]] = {name: {"name": plain(name)} for name in structure.names}
    for name, variable in variables.items():
        entries[name]["states"] = plain(variable.states)
    lists: dict[str, list[Any]] = {"variables": list(entries.values())}
    if isinstance(model, DGM):
        for name in filter(structure.parents.get, structure.names):
            entries[name]["parents"] = plain(tuple(structure.parents[name]))
        for table in model.tables:
            entries[table.variables[-1].name] |= _numbers(table)
    elif isinstance(model, Undirected):
        lists["factors"] = [{"variables": plain(tuple(each.names)), **_numbers(each)} for each in model.factors]
        if links := structure.scopes[len(model.factors) :]:
            lists["links"] = [plain(tuple(link)) for link in links]
    kind = next(word for word, each in GRAPHS.items() if isinstance(model, each))
    # One variable or factor a line reads well, and keeps differences small.
    parts = [f'"format": "pgm", "version": {VERSION}, "kind": "{kind}"']
    for key, items in lists.items():
        lines = ",".join(f"\n    {json.dumps(item, ensure_ascii=False)}" for item in items)
        parts.append(f'"{key}": [{lines}\n  ]')
    return "{\n  " + ",\n  ".join(parts) + "\n}\n"


def _numbers(table: Factor | GateChain) -> dict[str, Any]:
    if isinstance(table, GateChain):
        rule = table.rule
        effects, levels = [each.tolist() for each in rule.effects], plain(tuple(rule.levels or ()))
        return {"gate": {"type": "noisy_max", "effects": effects, "leak": rule.leak, "levels": levels}}
    values, in_logs = stored_form(table)
    return {"log_table": np.where(values == -np.inf, None, values).tolist()} if in_logs else {"table": values.tolist()}  # type: ignore[call-overload]
