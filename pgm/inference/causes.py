"""Causal effects, from the distribution of the observable variables alone; and counterfactuals."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pgm.engine.evidence import NO_EVIDENCE
from pgm.errors import ImpossibleEvidence, InvalidQuestion, TooLarge, Unidentifiable, listing
from pgm.factors.display import as_html
from pgm.factors.factor import Factor, Structured, adopt, renamed, stored_form, wrap
from pgm.factors.variable import Name, State, like
from pgm.inference.solver import Solver
from pgm.models.adjustment import descendants
from pgm.models.dgm import DGM, dgm_of
from pgm.models.formulas import Conditional, Product, Sum, Term
from pgm.models.identification import Estimand
from pgm.models.model import Model

Joint = Callable[[list[Name]], Factor]
Eliminate = Callable[[list[Factor], list[Name]], Factor]

_TOLERANCE = 1e-9
_WORTH_A_SWEEP = 4  # conditionals


class Effect(Factor):
    """A Factor with the `formula` that it came from."""

    __slots__ = ("formula",)

    def __init__(self, factor: Factor, formula: str) -> None:
        self._variables, self.formula = factor.variables, formula
        self._table, self._in_logs = stored_form(factor)

    def _recipe(self) -> tuple[Callable[..., Any], tuple[Any, ...]]:
        return Effect, (adopt(self._variables, self._table, self._in_logs), self.formula)

    def __repr__(self) -> str:
        return f"{self.formula}\n{super().__repr__()}"

    def _repr_html_(self) -> str:
        return as_html(self.formula) + super()._repr_html_()


def causal(model: Model) -> DGM:
    if not isinstance(model, DGM):
        raise InvalidQuestion("only a DGM's arrows tell of causes, and this model has none")
    return model


class ObservedJoints:
    """A formula is mostly of variables given their parents, and one sweep has all of those."""

    def __init__(self, solver: Solver, estimand: Estimand, one_by_one: Joint) -> None:
        self._one_by_one, self._families = one_by_one, dict[frozenset[Name], Factor]()
        network, heads = solver.network, _heads_in(estimand.terms)
        if len(heads) < _WORTH_A_SWEEP:
            return
        numbers = network.numbered(list(heads))
        with suppress(TooLarge):  # each alone may still fit
            found = solver.table_marginals(numbers, NO_EVIDENCE)
            tables = network.by_table(found.entries)
            for number in set(numbers) - network.expanded.keys():
                scope = tuple(network.variables[each] for each in network.scopes[number])
                family = wrap(scope, tables[number], found.in_logs)
                self._families[frozenset(family.names)] = family

    def __call__(self, names: list[Name]) -> Factor:
        """With the last name's axis last."""
        family = self._families.get(frozenset(names))
        if family is None or family.names[-1] != names[-1]:
            return self._one_by_one(names)
        return family


def _heads_in(terms: Product) -> dict[Name, None]:
    heads: dict[Name, None] = {}
    for term in terms:
        heads |= {term.head: None} if isinstance(term, Conditional) else _heads_in(term.terms)
    return heads


def effect(
    estimand: Estimand, states: Mapping[Name, State], joint: Joint, eliminate: Eliminate
) -> Effect:
    """`states` has those of the causes and conditions.

    Observations say nothing given what never happens. The formula is worked out with two different
    guesses there, and holds only if they make no difference.
    """
    states = {**states, **_likeliest(estimand, states, joint)}
    results = []
    for seed in range(2):
        evaluation = _Evaluation(joint, eliminate, seed)
        factors = [evaluation.of(each) for each in estimand.terms]
        fixed = [each.reduce({n: states[n] for n in each.names if n in states}) for each in factors]
        results.append(eliminate(fixed, estimand.outcomes))
        if results[-1].log_values.max() == -np.inf:
            raise ImpossibleEvidence(f"the evidence cannot hold under {estimand.asked}")
        results[-1] = results[-1].normalize()
        if not evaluation.guessed:
            break
    if abs(results[0].values - results[-1].values).max() > _TOLERANCE:
        raise Unidentifiable(
            f"{estimand.asked} cannot be identified from these numbers: its formula needs the "
            f"distribution of {listing(evaluation.guessed)} given states that never occur together"
        )
    return Effect(results[0], str(estimand))


def _likeliest(estimand: Estimand, states: Mapping[Name, State], joint: Joint) -> dict[Name, State]:
    """States for the variables that may have any. Those that occur with the causes' are safest."""
    chosen: dict[Name, State] = {}
    for name in estimand.arbitrary:
        known = {**states, **chosen}
        weights = joint([name, *known]).reduce(known)
        chosen[name] = weights.variables[0].states[weights.log_values.argmax()]
    return chosen


class _Evaluation:
    def __init__(self, joint: Joint, eliminate: Eliminate, seed: int) -> None:
        self._joint, self._eliminate = joint, eliminate
        self._random = np.random.default_rng(seed)
        self._known: dict[Term, Factor] = {}
        self.guessed: dict[Name, None] = {}

    def of(self, term: Term) -> Factor:
        if term not in self._known:
            if isinstance(term, Sum):
                self._known[term] = self._product(term.terms, sorted(term.free, key=repr))
            else:
                names = [*sorted(term.free - {term.head}, key=repr), term.head]
                is_observed = isinstance(term, Conditional)
                weights = self._joint(names) if is_observed else self._product(term.terms, names)  # type: ignore[union-attr]
                self._known[term] = self._by_rows(weights)
        return self._known[term]

    def _product(self, terms: Product, kept: list[Name]) -> Factor:
        return self._eliminate(list(map(self.of, terms)), kept)

    def _by_rows(self, weights: Factor) -> Factor:
        head, logs = weights.names[-1], weights.log_values
        if (is_unknown := logs.max(axis=-1, keepdims=True) == -np.inf).any():
            self.guessed[head] = None
            guesses = self._random.normal(size=logs.shape)
            weights = adopt(weights.variables, np.where(is_unknown, guesses, logs), in_logs=True)
        return weights / weights.sum_out(head)


def twin_network(net: DGM, settings: Mapping[Name, State]) -> tuple[DGM, dict[Name, Name]]:
    """The model, and beside it a copy of whatever the intervention changes; and the copies' names.

    The two worlds share all else. So chance must lie in what they share, and not in the copies.
    """
    changed = descendants(net.structure, settings)
    twins = {name: like(net.variables[name], ("had it been", name)) for name in changed}
    if taken := [each.name for each in twins.values() if each.name in net.variables]:
        raise InvalidQuestion(f"a counterfactual needs the names {listing(taken)} for itself")
    copies = []
    for table in net.do(settings).factors:
        if (name := table.names[-1]) in changed:
            if not _is_deterministic(table):
                raise InvalidQuestion(
                    f"a counterfactual needs {name!r} to be a function of its parents, since the "
                    "intervention reaches it; give its chance a parent of its own"
                )
            copies.append(
                renamed(table, tuple(twins.get(each.name, each) for each in table.variables))
            )
    return dgm_of([*net.factors, *copies]), {name: each.name for name, each in twins.items()}


def _is_deterministic(table: Factor) -> bool:
    if isinstance(table, Structured) and table.expansion.helper_sizes:
        return table.expansion.is_deterministic
    return bool(((table.log_values > -np.inf).sum(axis=-1) == 1).all())
