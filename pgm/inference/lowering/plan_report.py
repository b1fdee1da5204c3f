"""A plan in the user's names."""

from functools import cached_property
from itertools import islice

from pgm.engine.inputs import Inputs
from pgm.engine.planning.following import along_tree_of
from pgm.engine.planning.plan import Plan
from pgm.engine.planning.search import Forward
from pgm.engine.task import Task
from pgm.factors.display import as_html
from pgm.factors.variable import Name
from pgm.inference.lowering.cliques import induced_graph, junction_tree
from pgm.inference.lowering.equations import Equations
from pgm.inference.lowering.network import Network
from pgm.limits import bytes_text
from pgm.models.model import Graph

_MOST_LINES = 200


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
        return list(Equations(self._network, self._plan))

    @cached_property
    def induced_graph(self) -> Graph:
        """A networkx graph of the free variables, joined where they meet in a table.

        An edge's `fill` says that only the elimination joins them. A node's `turn` counts from one,
        and is None if it is kept.
        """
        plan, named = self._plan, self._network.named
        scopes = plan.inputs.scopes.tolist()[: plan.inputs.n_active]
        return induced_graph(
            list(map(named, scopes)), named(plan.forward.order), named(plan.task.kept)
        )

    @cached_property
    def junction_tree(self) -> Graph:
        """A networkx tree of that graph's largest cliques, as frozensets.

        An edge's `separator` is what its ends share.
        """
        return junction_tree(self.induced_graph)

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
        equations = list(islice(Equations(self._network, self._plan), _MOST_LINES + 1))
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
