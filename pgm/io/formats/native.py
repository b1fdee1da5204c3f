"""Graphs in pgm's own JSON format, which holds their numbers exactly.

`docs/json.md` describes it.
"""

import json
from typing import Any, cast

import numpy as np

from pgm.documents import VERSION, Reader, check_keys, label_in, labels_in, plain
from pgm.errors import FormatError, InvalidModel, listing
from pgm.factors.factor import Factor, stored_form
from pgm.factors.variable import Name, Variable
from pgm.io.assembly import Assembly, listed_outcomes
from pgm.io.extremes import factor_of, may_have_extremes
from pgm.io.json_text import parsed
from pgm.io.source import Source
from pgm.models.dgm import DGM
from pgm.models.gates import And, Gate, NoisyMax, NoisyOr, Or, Outcomes, Rule
from pgm.models.model import Model
from pgm.models.undirected import MRF, FactorGraph, Undirected, convert

GRAPHS: dict[str, type[Model]] = {"dgm": DGM, "mrf": MRF, "factor_graph": FactorGraph}
_MOST_COUNTED_STATES = 10_000_000  # in all the variables whose states are given as a number
_GATE_KEYS = {
    "noisy_or": ["strengths", "leak", "off"],
    "noisy_max": ["effects", "leak", "levels"],
    "or": ["off"],
    "and": ["off"],
    "deterministic": ["outcomes"],
}
_OFF_IN_VERSION_1 = {"0", "false", "f", "no", "n", "off", "absent", "none"}


def read_json(source: Source, members: dict[str, bytes] | None = None) -> Any:
    document, reader = parsed(source), Reader(source.name, members)
    reader.check_heading(document, [*GRAPHS, "hmm", "crf", "memm", "hmm_tagger"])
    if document["kind"] in GRAPHS:
        return GraphReader(reader, source).model(document)
    return sequence_models().read_sequence_model(document, reader)


def sequence_models() -> Any:
    """Imported late, since a graph's file should not wait for the taggers."""
    from pgm.io.formats import sequence_models

    return sequence_models


class GraphReader:
    def __init__(self, reader: Reader, source: Source) -> None:
        self._reader, self._room = reader, Assembly(source)
        self._may_have_extremes = may_have_extremes(source.text)

    def model(self, document: Any) -> Model:
        with self._reader.at("at the top"):
            is_directed = document["kind"] == "dgm"
            check_keys(
                document,
                [
                    "format",
                    "version",
                    "kind",
                    "variables",
                    *([] if is_directed else ["factors", "links"]),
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
            return net
        tables = []
        for number, entry in enumerate(factors):
            with self._reader.at(f"factors[{number}]"):
                check_keys(entry, ["variables", "table", "log_table"])
                tables.append(
                    self._table(
                        entry, _variables(known, labels_in(entry["variables"])), document["version"]
                    )
                )
        with self._reader.at("links"):
            scopes = [tuple(labels_in(link)) for link in links]
            net.check_known(name for scope in scopes for name in scope)
        return convert(net, MRF if document["kind"] == "mrf" else FactorGraph, tables, scopes)

    def _table(self, entry: dict[str, Any], scope: tuple[Variable, ...], version: int) -> Any:
        if len(entry.keys() & {"table", "log_table", "gate"}) != 1:
            raise InvalidModel("give just one of table, log_table and gate")
        if "table" in entry:
            return (factor_of if self._may_have_extremes else Factor)(scope, entry["table"])
        if "log_table" in entry:
            logs = np.array(entry["log_table"], object)
            return Factor.from_log(scope, np.where(logs == None, -np.inf, logs))  # noqa: E711
        keys = dict(entry["gate"])
        gate = _gate(_from_version_1(keys, scope) if version == 1 else keys, scope)
        self._room.reserve_gate(scope, gate)
        return gate


def _from_version_1(gate: dict[str, Any], family: tuple[Variable, ...]) -> dict[str, Any]:
    """There, a variable was off in its first state of a few names, or else in its first."""
    if gate["type"] == "noisy_max":
        return {"levels": list(family[-1].states), **gate}

    def off_in(variable: Variable) -> Any:
        return next(
            (each for each in variable.states if str(each).lower() in _OFF_IN_VERSION_1),
            variable.states[0],
        )

    return gate | {"off": [*([each.name, off_in(each)] for each in family), *gate.get("off", [])]}


def _gate(entry: dict[str, Any], family: tuple[Variable, ...]) -> Gate:
    if entry["type"] not in _GATE_KEYS:
        raise InvalidModel(f"a gate's type is one of {listing(_GATE_KEYS)}")
    check_keys(entry, ["type", *_GATE_KEYS[entry["type"]]])
    if entry["type"] == "deterministic":
        return listed_outcomes(family, labels_in(entry["outcomes"]))
    if entry["type"] == "noisy_max":
        return NoisyMax(
            entry["effects"],
            entry.get("leak"),
            labels_in(entry["levels"]) if "levels" in entry else None,
        )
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
        rules = model.rules
        for table in model.tables:
            name = table.variables[-1].name
            entries[name] |= (
                {"gate": _gate_entry(rules[name])}
                if name in rules
                else _numbers(cast("Factor", table))
            )
    elif isinstance(model, Undirected):
        lists["factors"] = [
            {"variables": plain(tuple(each.names)), **_numbers(each)} for each in model.factors
        ]
        if links := structure.scopes[len(model.factors) :]:
            lists["links"] = [plain(tuple(link)) for link in links]
    kind = next(word for word, each in GRAPHS.items() if isinstance(model, each))
    # One variable or factor a line reads well, and keeps differences small.
    parts = [f'"format": "pgm", "version": {VERSION}, "kind": "{kind}"']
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


def _gate_entry(rule: Rule) -> dict[str, Any]:
    child = rule.variables[-1]
    if isinstance(rule, Outcomes):
        return {
            "type": "deterministic",
            "outcomes": plain(tuple(child.states[each] for each in rule.positions)),
        }
    if rule.off is not None:
        off = [
            (each.name, each.states[at])
            for each, at in zip(rule.variables, (*rule.off, rule.levels[0]), strict=True)
        ]
        strengths = [float(effect[:, 1].max()) for effect in rule.effects]
        return {
            "type": "noisy_or",
            "strengths": strengths,
            "leak": float(rule.leak[1]),
            "off": plain(tuple(off)),
        }
    by_state = np.argsort(rule.levels)
    return {
        "type": "noisy_max",
        "effects": [effect[:, by_state].tolist() for effect in rule.effects],
        "leak": rule.leak[by_state].tolist(),
        "levels": plain(tuple(child.states[each] for each in rule.levels)),
    }


def _numbers(table: Factor) -> dict[str, Any]:
    values, in_logs = stored_form(table)
    if not in_logs:
        return {"table": values.tolist()}
    return {"log_table": np.where(values == -np.inf, np.array(None), values).tolist()}
