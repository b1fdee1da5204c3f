"""A plan's forward sweep, written as a textbook writes an elimination."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from pgm.engine.inputs import PER_RUN, UNIT
from pgm.engine.planning.plan import Plan
from pgm.inference.lowering.network import Network

_MOST_TERMS = 12


class Elimination(NamedTuple):
    table: int  # that it makes
    parts: list[int]  # the tables that it multiplies
    dropped: list[int]  # variables


class Equations:
    def __init__(self, network: Network, plan: Plan) -> None:
        self._network, self._plan = network, plan
        self._observed = set(plan.task.observed.tolist())

    def eliminations(self) -> Iterator[Elimination]:
        """Steps that only multiply are folded into the step that takes their product."""
        plan, steps = self._plan, self._plan.forward.steps
        scopes = steps.scopes.tolist()
        products: dict[int, list[int]] = {}
        pairs = zip(steps.left.tolist(), steps.right.tolist(), strict=True)
        for table, (left, right) in enumerate(pairs, plan.n_inputs):
            parts = products.pop(left, [left]) + products.pop(right, [right])
            parts = [each for each in parts if each != UNIT]
            dropped = sorted({*scopes[left], *scopes[right]} - {*scopes[table]})
            if dropped or table == plan.root:
                yield Elimination(table, sorted(parts), dropped)
            else:
                products[table] = parts

    def operation_for(self, variable: int) -> str:
        task = self._plan.task
        return task.operators[int(task.stages[variable])]

    def __iter__(self) -> Iterator[str]:
        plan, terms = self._plan, dict[int, str]()
        scopes = plan.forward.steps.scopes.tolist()
        for table, parts, dropped in self.eliminations():
            product = " ".join(
                terms.get(each) or self.of_input(each) for each in parts[:_MOST_TERMS]
            )
            if len(parts) > _MOST_TERMS:
                product += f" ... ({len(parts):,} tables)"
            label = "result" if table == plan.root else f"t{len(terms) + 1}"
            terms[table] = (
                f"{label}({self._names(sorted(scopes[table]))})" if scopes[table] else label
            )
            if dropped:
                product = (
                    f"{self.operation_for(dropped[0])} over {self._names(dropped)} of {product}"
                )
            entries = int(plan.forward.costs.entries[table])
            size = f"{entries:,} {'entry' if entries == 1 else 'entries'}"
            yield f"{terms[table]} = {product or 1}   [{size}]"

    def of_input(self, table: int) -> str:
        inputs, network = self._plan.inputs, self._network
        source = int(inputs.sources[table])
        if source < 0:
            name = self._names([inputs.scopes.items[inputs.scopes.starts[table]]])
            return f"{'likelihood' if source == PER_RUN else 'ones'}({name})"
        scope = network.scopes[source]
        if not network.is_directed:
            return f"{network.labels[source]}({self._names(scope)})"
        return f"P({self._names(scope[-1:])}{' | ' if scope[1:] else ''}{self._names(scope[:-1])})"

    def _names(self, numbers: Iterable[int]) -> str:
        variables = self._network.variables
        return ", ".join(
            f"{variables[each].name}{'=seen' if each in self._observed else ''}" for each in numbers
        )
