"""Gates, constraints and sparse factors in the JSON format, which holds their rules."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from pgm.documents import check_keys, labels_in, plain
from pgm.errors import InvalidModel, listing
from pgm.factors.constraints import AllDifferent, Clause, Constraint, Count, Parity
from pgm.factors.factor import Structured
from pgm.factors.sparse import SparseRows, sparse_rows
from pgm.factors.variable import Variable
from pgm.io.assembly import listed_outcomes
from pgm.models.gates import And, AtLeast, Gate, NoisyMax, NoisyOr, Or, Outcomes, Rule, Threshold

_CONSTRAINTS: dict[str, tuple[Callable[..., Constraint], list[str]]] = {
    "parity": (Parity, ["odd", "state"]),
    "count": (Count, ["at_least", "at_most", "state"]),
    "clause": (Clause, ["state", "log_weight"]),
    "all_different": (AllDifferent, []),
}
_GATE_KEYS = {
    "noisy_or": ["strengths", "leak", "off"],
    "noisy_max": ["effects", "leak", "levels"],
    "or": ["off"],
    "and": ["off"],
    "at_least": ["k", "off"],
    "deterministic": ["outcomes"],
}
_OFF_IN_VERSION_1 = {"0", "false", "f", "no", "n", "off", "absent", "none"}


def from_version_1(gate: dict[str, Any], family: tuple[Variable, ...]) -> dict[str, Any]:
    """There, a variable was off in its first state of a few names, or else in its first."""
    if gate["type"] == "noisy_max":
        return {"levels": list(family[-1].states), **gate}

    def off_in(variable: Variable) -> Any:
        return next(
            (each for each in variable.states if str(each).lower() in _OFF_IN_VERSION_1),
            variable.states[0],
        )

    return gate | {"off": [*([each.name, off_in(each)] for each in family), *gate.get("off", [])]}


def read_gate(entry: dict[str, Any], family: tuple[Variable, ...]) -> Gate:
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
    if entry["type"] == "at_least":
        return AtLeast(entry["k"], off)
    return Or(off) if entry["type"] == "or" else And(off)


def gate_entry(rule: Rule) -> dict[str, Any]:
    child = rule.variables[-1]
    if isinstance(rule, Outcomes):
        return {
            "type": "deterministic",
            "outcomes": plain(tuple(child.states[each] for each in rule.positions)),
        }

    def off_states(positions: Iterable[int]) -> Any:
        pairs = zip(rule.variables, positions, strict=True)
        return plain(tuple((each.name, each.states[position]) for each, position in pairs))

    if isinstance(rule, Threshold):
        return {"type": "at_least", "k": rule.k, "off": off_states(rule.off)}
    if rule.logic == "and":
        parents_off = (int(effect[:, 1].argmax()) for effect in rule.effects)
        return {"type": "and", "off": off_states([*parents_off, rule.levels[1]])}
    if rule.off is not None:
        strengths = [float(effect[:, 1].max()) for effect in rule.effects]
        return {
            "type": "noisy_or",
            "strengths": strengths,
            "leak": float(rule.leak[1]),
            "off": off_states([*rule.off, rule.levels[0]]),
        }
    by_state = np.argsort(rule.levels)
    return {
        "type": "noisy_max",
        "effects": [effect[:, by_state].tolist() for effect in rule.effects],
        "leak": rule.leak[by_state].tolist(),
        "levels": plain(tuple(child.states[each] for each in rule.levels)),
    }


def read_constraint(entry: dict[str, Any], scope: tuple[Variable, ...]) -> Constraint:
    if entry["type"] not in _CONSTRAINTS:
        raise InvalidModel(f"a constraint's type is one of {listing(_CONSTRAINTS)}")
    kind, keys = _CONSTRAINTS[entry["type"]]
    check_keys(entry, ["type", *keys])
    arguments = {key: entry[key] for key in keys if key in entry}
    if "state" in entry or kind is Clause:
        lists = labels_in(entry["state"])
        if len(lists) != len(scope) or not all(isinstance(each, tuple) for each in lists):
            raise InvalidModel("state needs a list of states for each variable")
        arguments["state"] = dict(zip(scope, map(set, lists), strict=True))
    if kind is Clause:
        return Clause(arguments.pop("state"), **arguments)
    return kind(scope, **arguments)


def read_sparse(entry: dict[str, Any], scope: tuple[Variable, ...]) -> Structured:
    check_keys(entry, ["states", "weights", "log_weights"])
    if {"weights", "log_weights"} <= entry.keys():
        raise InvalidModel("give just one of weights and log_weights")
    states, in_logs = labels_in(entry["states"]), "log_weights" in entry
    weights = entry.get("log_weights" if in_logs else "weights", [1.0] * len(states))
    if len(weights) != len(states):
        raise InvalidModel(
            f"there are {len(states):,} rows of states, and {len(weights):,} weights"
        )
    return Structured(scope, sparse_rows(scope, states, weights, in_logs), "rows")


def rule_entry(factor: Structured) -> dict[str, Any] | None:
    """None if only a table can say what the factor is."""
    if isinstance(rows := factor.expansion, SparseRows):
        has_weight = rows.weights > (-np.inf if rows.in_logs else 0.0)
        states = tuple(
            tuple(
                each.states[position] for each, position in zip(factor.variables, row, strict=True)
            )
            for row in rows.positions[has_weight].tolist()
        )
        key = "log_weights" if rows.in_logs else "weights"
        return {"rows": {"states": plain(states), key: rows.weights[has_weight].tolist()}}
    for word, (kind, _) in _CONSTRAINTS.items():
        if type(factor) is kind:
            arguments = {key: plain(value) for key, value in factor.rule.items()}
            return {"constraint": {"type": word, **arguments}}
    if isinstance(factor.rule, Rule) and factor.rule.variables == factor.variables:
        return {"gate": gate_entry(factor.rule)}
    return None
