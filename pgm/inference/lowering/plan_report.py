"""A plan in the user's names, written as a textbook writes an elimination."""

from collections.abc import Iterator
from functools import cached_property
from itertools import islice

from pgm.engine.inputs import PER_RUN, UNIT, Inputs
from pgm.engine.planning.following import along_tree_of
from pgm.engine.planning.plan import Plan
from pgm.engine.planning.search import Forward
from pgm.engine.task import Task
from pgm.factors.display import as_html
from pgm.factors.variable import Name
from pgm.inference.lowering.network import Network
from pgm.limits import bytes_text

_MOST_LINES = 200
_MOST_TERMS = 12


class PlanReport:
    """What a question will cost, and how it will be answered. Printing it shows the steps."""

    def __init__(self, network: Network, question: str, plan: Plan) -> None:
        self._network, self._plan = network, plan
        self.question = question

    @property
    def order(self) -> list[Name]:
        """The variables that are eliminated, first to last."""
        order = self._plan.forward.order
        return self._network.named(order[order < self._network.n_visible])

    @property
    def sliced(self) -> list[Name]:
        """The variables that are fixed in turn to each joint state, to fit the memory limit."""
        sliced = self._plan.sliced
        return self._network.named(sliced[sliced < self._network.n_visible])

    @property
    def width(self) -> int:
        """The induced width: the most neighbours that a variable has when it is eliminated."""
        return self._plan.width

    @property
    def work(self) -> int:
        """The multiply-adds of both sweeps."""
        return int(self._plan.work)

    @property
    def peak_bytes(self) -> int:
        """The memory that the run's tables take at most, beyond the model's own."""
        return int(self._plan.peak_bytes)

    @property
    def steps(self) -> list[str]:
        """The forward sweep, as one equation for each elimination and then the result."""
        return list(self._equations())

    def tree_for(self, network: Network, task: Task, inputs: Inputs) -> Forward | None:
        """This plan's tree for a task on a model of the same graph, if it has the task's tables."""
        if not network.has_shape_of(self._network):
            return None
        return along_tree_of(self._plan, task, inputs)

    def __repr__(self) -> str:
        plan, network = self._plan, self._network
        lines = [
            f"Plan for {self.question}: induced width {self.width}, {self.work:,} multiply-adds, "
            f"peak memory {bytes_text(self.peak_bytes)}",
            f"Order: {', '.join(map(str, self.order[:_MOST_LINES])) or 'nothing to eliminate'}"
            + (", ..." if len(plan.forward.order) > _MOST_LINES else ""),
        ]
        if n_pruned := network.n_tables - len(plan.task.tables) - len(plan.task.barren):
            lines.append(
                f"Pruned: {n_pruned} of {network.n_tables} tables cannot change the answer"
            )
        if plan.n_slices > 1:
            lines.append(
                f"Sliced: the steps run {plan.n_slices:,} times, "
                f"with {', '.join(map(str, network.named(plan.sliced)))} as if seen"
            )
        if plan.recomputes:
            lines.append("Recomputed: the reverse sweep makes some tables again, to save memory")
        equations = list(islice(self._equations(), _MOST_LINES + 1))
        lines += [
            f"{number:3}. {equation}" for number, equation in enumerate(equations[:_MOST_LINES], 1)
        ]
        if len(equations) > _MOST_LINES:
            lines.append("     ... (`steps` has them all)")
        if len(plan.task.targets):
            lines.append("Then a reverse sweep over the same steps gives each variable's table.")
        elif plan.task.traced:
            lines.append(
                "Then a reverse sweep chooses each variable's state, the last one eliminated first."
            )
        return "\n".join(lines)

    def _repr_html_(self) -> str:
        return as_html(repr(self))

    def _equations(self) -> Iterator[str]:
        """Steps that only multiply are folded into the step that takes their product."""
        plan = self._plan
        steps, costs = plan.forward.steps, plan.forward.costs
        scopes = steps.scopes.tolist()
        products: dict[int, list[int]] = {}
        terms: dict[int, str] = {}
        pairs = zip(steps.left.tolist(), steps.right.tolist(), strict=True)
        for table, operands in enumerate(pairs, plan.n_inputs):
            parts = [
                part
                for operand in operands
                for part in products.pop(operand, [operand])
                if part != UNIT
            ]
            dropped = sorted({*scopes[operands[0]], *scopes[operands[1]]} - {*scopes[table]})
            if not dropped and table != plan.root:
                products[table] = parts
                continue
            written = [terms.get(part) or self._input(part) for part in sorted(parts)[:_MOST_TERMS]]
            product = " ".join(written) + (
                f" ... ({len(parts):,} tables)" if len(parts) > _MOST_TERMS else ""
            )
            label = "result" if table == plan.root else f"t{len(terms) + 1}"
            terms[table] = (
                f"{label}({self._names(sorted(scopes[table]))})" if scopes[table] else label
            )
            if dropped:
                operation = plan.task.operators[plan.task.stages[dropped[0]]]
                product = f"{operation} over {self._names(dropped)} of {product}"
            entries = int(costs.entries[table])
            yield (
                f"{terms[table]} = {product or 1}   [{entries:,} "
                f"{'entry' if entries == 1 else 'entries'}]"
            )

    def _input(self, table: int) -> str:
        inputs = self._plan.inputs
        source = inputs.sources[table]
        if source < 0:
            name = self._names([inputs.scopes.items[inputs.scopes.starts[table]]])
            return f"{'likelihood' if source == PER_RUN else 'ones'}({name})"
        scope = self._network.scopes[source]
        if not self._network.is_directed:
            return f"f{source}({self._names(scope)})"
        return f"P({self._names(scope[-1:])}{' | ' if scope[1:] else ''}{self._names(scope[:-1])})"

    def _names(self, numbers: list[int]) -> str:
        variables = self._network.variables
        return ", ".join(
            f"{variables[each].name}{'=seen' if each in self._observed else ''}" for each in numbers
        )

    @cached_property
    def _observed(self) -> set[int]:
        return set(self._plan.task.observed.tolist())
