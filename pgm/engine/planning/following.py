"""The tree of one plan, for another task on the same tables."""

from collections import Counter

import numpy as np

from pgm.engine.inputs import UNIT, Inputs
from pgm.engine.planning.plan import Plan
from pgm.engine.planning.search import Forward, in_its_own_order, seconds_to_interpret
from pgm.engine.planning.steps import Steps, costs_of
from pgm.engine.task import KEPT, Task
from pgm.runtime.ragged import Ragged, ints


def along_tree_of(plan: Plan, task: Task, inputs: Inputs) -> Forward | None:
    """Tables meet in the same order, and a variable goes once all that have it have met.

    There is none if the task has a table that the plan has not.
    """
    if not np.isin(task.tables, plan.task.tables).all():
        return None
    tree = _Tree(task, inputs)
    sources = inputs.sources[: inputs.n_active].tolist()
    stored = {source: table for table, source in enumerate(sources) if source >= 0}
    # A likelihood joins the first table that has its variable.
    loose = {tree.scopes[table][0]: table for table in range(1, len(sources)) if sources[table] < 0}
    tables = []  # for each of the plan's, the one that stands for it
    for source in plan.inputs.sources.tolist():
        table = stored.get(source, UNIT)
        for variable in tree.scopes[table]:
            table = tree.joined(table, loose.pop(variable, UNIT))
        tables.append(table)
    for left, right in zip(*(each.tolist() for each in plan.forward.steps[1:]), strict=True):
        tables.append(tree.joined(tables[left], tables[right], must_drop=True))
    root = tables[-1]
    for table in loose.values():
        root = tree.joined(root, table)
    tree.finish(root)
    steps = Steps(Ragged.of(tree.scopes), ints(tree.left), ints(tree.right))
    costs = costs_of.compiled_if_slower_than(seconds_to_interpret(steps.scopes))(steps, task.sizes)
    return in_its_own_order(Forward(steps, costs, (task.stages < KEPT).nonzero()[0]))


class _Tree:
    def __init__(self, task: Task, inputs: Inputs) -> None:
        self.scopes, self._stages = inputs.scopes.tolist(), task.stages.tolist()
        self._n_inputs = len(self.scopes)
        self._n_holders = Counter(
            each for scope in self.scopes[: inputs.n_active] for each in scope
        )
        self.left: list[int] = []
        self.right: list[int] = []

    def _due(self, scope: list[int]) -> list[int]:
        """A variable waits for those of an earlier stage that it shares a table with."""
        stage = min((self._stages[each] for each in scope), default=KEPT)
        alone = (each for each in scope if self._n_holders[each] == 1)
        return [each for each in alone if self._stages[each] == stage < KEPT]

    def joined(self, left: int, right: int, must_drop: bool = False) -> int:
        left, right = (right, left) if left == UNIT else (left, right)
        if right == UNIT and not (must_drop and self._due(self.scopes[left])):
            return left
        return self._step(left, right)

    def _step(self, left: int, right: int) -> int:
        self._n_holders.subtract(set(self.scopes[left]).intersection(self.scopes[right]))
        scope = list(dict.fromkeys(self.scopes[left] + self.scopes[right]))
        due = self._due(scope)
        self.scopes.append([each for each in scope if each not in due])
        self.left.append(left)
        self.right.append(right)
        return len(self.scopes) - 1

    def finish(self, root: int) -> None:
        """The last step must make the root, and leave only what is kept."""
        while root < self._n_inputs or root < len(self.scopes) - 1 or self._due(self.scopes[root]):
            root = self._step(root, UNIT)
