"""What the numbers say about an independence claim."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from pgm.arguments import checked_amount, seeded
from pgm.engine.arrays import Labelled, spread
from pgm.errors import InvalidQuestion, TooLarge, listing
from pgm.factors.display import as_html
from pgm.factors.factor import Factor
from pgm.factors.variable import Name, Names, State, as_mapping, as_names, is_mapping
from pgm.inference.lowering.findings import Given, Likelihood, sets_as_likelihoods
from pgm.models.model import Model
from pgm.models.random_tables import random_model
from pgm.models.separation import Search, Separation
from pgm.runtime.ragged import Floats
from pgm.tuning import TUNING

if TYPE_CHECKING:
    from pgm.inference.variable_elimination import VariableElimination

GUARANTEED = "guaranteed by the graph"
ONLY_THESE_NUMBERS = "holds only for these numbers"
FALSE = "false"

_COPIES_OF_THE_JOINT = 8


@dataclass(frozen=True)
class Counterexample:
    """P(event | condition, given) is `conditional`, but P(event | given) is `marginal`."""

    event: dict[Name, State]
    condition: dict[Name, State]
    given: dict[Name, State]
    conditional: float
    marginal: float

    def __repr__(self) -> str:
        digits = next(
            (n for n in range(6, 17) if f"{self.conditional:.{n}g}" != f"{self.marginal:.{n}g}"), 17
        )
        event, given = _spelt(self.event), _spelt(self.given)
        return (
            f"P({event} | {_spelt(self.condition | self.given)}) = {self.conditional:.{digits}g}, "
            f"but P({event}{' | ' if given else ''}{given}) = {self.marginal:.{digits}g}"
        )


def _spelt(states: Mapping[Name, State]) -> str:
    return ", ".join(f"{name}={state}" for name, state in states.items())


@dataclass(frozen=True)
class Independence:
    """Whether a claim holds in the numbers.

    It is truthy if so, and prints both that and the graph's verdict.

    `gap` is the most that learning one side moves a probability of the other, in any context that
    can occur. `mutual_information` is conditional, in nats. `model` is where the numbers came from:
    the engine's own, or random tables for a graph that has none.
    """

    holds: bool
    gap: float
    mutual_information: float
    counterexample: Counterexample | None
    separated: Separation
    context: dict[Name, State]
    model: Model
    is_random: bool = False

    def __bool__(self) -> bool:
        return self.holds

    @property
    def verdict(self) -> str:
        """In words: guaranteed by the graph, true of these numbers only, or false."""
        return GUARANTEED if self.separated else ONLY_THESE_NUMBERS if self.holds else FALSE

    def __repr__(self) -> str:
        claim = self.separated.claim
        given = [
            f"{name}={self.context[name]}" if name in self.context else name for name in claim.given
        ]
        lines = [f"{claim._replace(given=given)}: {self.verdict}"]
        if self.counterexample:
            lines.append(f"{'with random tables, ' * self.is_random}{self.counterexample}")
        reasons = self.separated.reasons()
        if not self.separated:
            lines.append(
                f"largest gap {self.gap:.3g}, mutual information {self.mutual_information:.3g} nats"
            )
            reasons[0] = f"not separated{', yet independent' * self.holds}: {reasons[0]}"
        return "\n  ".join(lines + reasons)

    def _repr_html_(self) -> str:
        return as_html(repr(self))


def settle(
    engine: "VariableElimination",
    x: Names,
    y: Names,
    given: Names | Mapping[Name, State],
    tolerance: float,
    context: Given,
    likelihood: Likelihood,
    seed: "int | np.random.Generator | None",
) -> Independence:
    model, tolerance = engine.model, checked_amount(tolerance, "tolerance")
    context, weights = sets_as_likelihoods(model, as_mapping(context, "context"), likelihood)
    fixed = model.observed(context, "context")
    if is_mapping(given):
        given, weights = sets_as_likelihoods(model, given, weights)
        seen, given = model.observed(given), None
        if disputed := [name for name in seen if fixed.get(name, seen[name]) != seen[name]]:
            raise InvalidQuestion(
                f"given and context have different states for {listing(disputed)}"
            )
        fixed = seen | fixed
    claim = model.claim(x, y, [*as_names([] if given is None else given), *fixed])
    model.check_known(weights)
    separation = Separation(model.structure, claim, weights)
    if model.is_bare:
        if separation:
            return Independence(True, 0.0, 0.0, None, separation, fixed, model)
        example = type(engine)(random_model(separation, seeded(seed)), max_memory=engine.max_memory)
        measured = _measure(example, separation, {}, dict.fromkeys(weights, (1.0, 4.0)))
        return Independence(False, *measured, separation, fixed, example.model, is_random=True)
    model.check_complete()
    gap, information, worst = _measure(engine, separation, fixed, weights)
    holds = gap <= tolerance or bool(separation)  # what is left of a guaranteed gap is rounding
    return Independence(holds, gap, information, None if holds else worst, separation, fixed, model)


def _measure(
    engine: "VariableElimination",
    separation: Separation,
    context: dict[Name, State],
    likelihood: Mapping[Name, Any],
) -> tuple[float, float, Counterexample | None]:
    """The largest gap, the conditional mutual information, and where that gap is."""
    (x, y, given), variables = separation.claim, engine.model.variables
    varied = ignored = [name for name in given if name not in context]
    if math.prod(variables[name].size for name in x + y + varied) > TUNING.small_joint:
        if separation:
            engine.marginal([], context, likelihood)  # the context must still be possible
            return 0.0, 0.0, None
        # A variable that no open path from x or y comes to has no say in their joint posterior.
        reached = Search(separation.structure, x + y, given, likelihood, ()).reached()
        varied = [name for name in varied if name in reached]
    ignored = [name for name in ignored if name not in varied]
    n_entries = math.prod(variables[name].size for name in x + y + varied)
    if 8 * _COPIES_OF_THE_JOINT * n_entries > engine.max_memory:
        raise TooLarge(
            f"the graph does not settle {separation.claim}, "
            f"and testing it takes a table of {n_entries:,} entries, "
            "which is past max_memory; test smaller sets, or give the context's states"
        )
    joint = engine.marginal(x + y + varied, context, likelihood)

    def laid_out(factor: Factor) -> Floats:
        return np.broadcast_to(
            spread(Labelled(factor.log_values, factor.names), joint.names), joint.values.shape
        )

    contexts, best = joint.sum_out(x + y), None
    for event, condition in ((x, y), (y, x)):
        conditions = joint.sum_out(event)
        with_it = laid_out(joint / conditions)
        without = laid_out(joint.sum_out(condition) / contexts)
        gaps = np.where(
            laid_out(conditions) > -np.inf, abs(np.exp(with_it) - np.exp(without)), -1.0
        )
        place = np.unravel_index(gaps.argmax(), gaps.shape)
        if best is None or gaps[place] > best[0] * (1 + 1e-9):
            at = {
                each.name: each.states[position]
                for each, position in zip(joint.variables, place, strict=True)
            }
            parts = [{name: at[name] for name in names} for names in (event, condition, varied)]
            best = float(gaps[place]), parts, math.exp(with_it[place]), math.exp(without[place])
    assert best is not None
    gap, (event_states, condition_states, states), conditional, marginal = best
    states |= context
    if ignored:  # any states that can occur there complete the context
        drawn = engine.sample(1, ignored, states, likelihood, seed=0)
        states |= {name: column.tolist()[0] for name, column in drawn.items()}
    example = Counterexample(
        event_states,
        condition_states,
        {name: states[name] for name in given},
        conditional,
        marginal,
    )
    return gap, _expected_log_ratio(joint.log_values, with_it, without), example


def _expected_log_ratio(log_weights: Floats, top: Floats, bottom: Floats) -> float:
    ratios = np.subtract(top, bottom, out=np.zeros(log_weights.shape), where=log_weights > -np.inf)
    return max(float((np.exp(log_weights) * ratios).sum()), 0.0)
