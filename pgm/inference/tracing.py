"""An elimination with its numbers: the factors that go into each step, and what comes out."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import mul
from typing import Any, NamedTuple

from pgm.engine.evidence import Evidence
from pgm.engine.planning.plan import BYTES, Plan
from pgm.engine.running.on_arrays import input_logs
from pgm.engine.task import MAX
from pgm.factors.display import as_html, columns, html_table, number_text, rows_of
from pgm.factors.factor import Factor, adopt, fits_floats, stored_form
from pgm.factors.variable import Name, State
from pgm.inference.lowering.equations import Equations
from pgm.inference.questions import Question
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.questions.log_partition import LogPartitionQuestion
from pgm.inference.solver import Solver

_MOST_SHOWN, _MOST_COLUMNS = 40, 100  # steps, and characters in a line


@dataclass(frozen=True)
class Step:
    """`factor` is the product of `inputs`, with `variable` eliminated by `operation`.

    That is "sum" or "max". Each factor's `name` is how the step's `equation` writes it.
    """

    variable: Name
    operation: str
    inputs: list[Factor]
    factor: Factor

    @property
    def equation(self) -> str:
        """As a textbook writes it."""
        return (
            f"{self.factor.name} = {self.operation} over {self.variable} of {_product(self.inputs)}"
        )

    def __repr__(self) -> str:
        return f"{self.equation}\n{_side_by_side([*self.inputs, self.factor])}"

    def _repr_html_(self) -> str:
        return _in_html(self.equation, [*self.inputs, self.factor])


class Choice(NamedTuple):
    """On the way back, `state` has the greatest of the `scores`, given the choices before it."""

    variable: Name
    state: State
    scores: Factor

    def __repr__(self) -> str:
        table, in_logs = stored_form(self.scores)
        entries = zip(self.scores.variables[0].states, table.tolist(), strict=True)
        scores = ", ".join(f"{state} {number_text(entry, in_logs)}" for state, entry in entries)
        return f"{self.variable} = {self.state}   (of {scores})"


class Trace(list[Step]):
    """A list of the steps of a forward sweep, each of which eliminates one variable.

    `result` is the product of the factors that are `left` after them, and is not normalised. For an
    argmax, `choices` has the way back.
    """

    result: Factor
    left: list[Factor]
    choices: list[Choice]

    def text(self, n: int | None = None) -> str:
        """The first n steps, or all, with their tables. Printing a trace shows forty."""
        steps = [f"{number}. {step}" for number, step in enumerate(self[:n], 1)]
        result = f"{self._last_equation}\n{_side_by_side([self.result])}"
        return "\n\n".join([*steps, *self._rest(n), result, *self._way_back(n)])

    def __repr__(self) -> str:
        return self.text(_MOST_SHOWN)

    def _repr_html_(self) -> str:
        steps = [step._repr_html_() for step in self[:_MOST_SHOWN]]
        rest, way_back = (map(as_html, each(_MOST_SHOWN)) for each in (self._rest, self._way_back))
        return "".join([*steps, *rest, _in_html(self._last_equation, [self.result]), *way_back])

    def _rest(self, n: int | None) -> list[str]:
        n_more = len(self) - len(self[:n])
        return [f"... and {n_more:,} more steps"] * (n_more > 0)

    @property
    def _last_equation(self) -> str:
        return f"{self.result.name} = {_product(self.left)}"

    def _way_back(self, n: int | None) -> list[str]:
        lines = [f"  {each}" for each in self.choices[:n]]
        lines += ["  ..."] * (len(lines) < len(self.choices))
        return ["\n".join(["On the way back:", *lines])] * bool(lines)


def trace(solver: Solver, question: Question, evidence: Evidence) -> Trace:
    """The steps of the plan for the model as it stands, neither sliced nor simplified."""
    network, plan = solver.network, solver.planned(question).plan.unsliced
    _check_room(plan, solver)
    best = None
    if not isinstance(question, LogPartitionQuestion):
        with solver.run_if_possible(question, evidence) as run:
            best = next(run.best(1))[1] if isinstance(question, ArgmaxQuestion) else None
    equations, logs_of = (
        Equations(network, plan),
        input_logs(plan, network.conditioned_on(evidence)),
    )
    scopes, made = plan.inputs.scopes.tolist(), dict[int, Factor]()

    def factor_of(table: int) -> Factor:
        if table >= plan.n_inputs:
            return made.pop(table)
        variables = tuple(network.variables[each] for each in scopes[table])
        factor = adopt(variables, logs_of(table), in_logs=True)
        plain = adopt(variables, factor.values) if fits_floats(factor) else factor
        return plain.named(equations.of_input(table))

    steps, inputs = Trace(), []
    for table, parts, dropped in equations.eliminations():
        inputs = list(map(factor_of, parts))
        for number in sorted(dropped, key=plan.task.stages.__getitem__):
            name, operation = network.variables[number].name, equations.operation_for(number)
            product = _multiplied(inputs)
            factor = product.max_out(name) if operation == MAX else product.sum_out(name)
            factor = factor.named(_term(f"t{len(steps) + 1}", factor))
            steps.append(Step(name, operation, inputs, factor))
            inputs = [factor]
        made[table] = inputs[0] if dropped else _multiplied(inputs)
    if evidence.log_constant:
        inputs.append(Factor.from_log([], evidence.log_constant, name="likelihood(seen)"))
    result = _multiplied(inputs)
    steps.left, steps.result = inputs, result.named(_term("result", result))
    states = {} if best is None else dict(zip(network.named(range(len(best))), best, strict=True))
    steps.choices = list(_choices(steps, states))
    return steps


def _check_room(plan: Plan, solver: Solver) -> None:
    n_entries = plan.forward.costs.entries.sum() + 3 * plan.forward.costs.total_work
    solver.limits.check_bytes(2 * BYTES * n_entries, "this trace", "or read only its plan")


def _choices(steps: Sequence[Step], positions: dict[Name, Any]) -> Iterator[Choice]:
    for step in reversed(steps if positions else []):
        if step.operation == MAX:
            given = {each.name: each.states[positions[each.name]] for each in step.factor.variables}
            parts = (
                each.reduce({n: given[n] for n in each.names if n in given}) for each in step.inputs
            )
            scores = _multiplied(list(parts))
            state = scores.variables[0].states[positions[step.variable]]
            yield Choice(step.variable, state, scores)


def _multiplied(factors: list[Factor]) -> Factor:
    return reduce(mul, factors) if factors else Factor([], 1.0)


def _term(label: str, factor: Factor) -> str:
    return f"{label}({', '.join(map(str, factor.names))})" if factor.names else label


def _product(factors: list[Factor]) -> str:
    return " ".join(str(each.name) for each in factors) or "1"


def _rows(factor: Factor) -> list[list[str]]:
    return rows_of(factor.variables, *stored_form(factor))


def _side_by_side(factors: list[Factor]) -> str:
    """As many in a row as fit the line, each under its name."""
    bands: list[list[list[str]]] = [[]]
    used = 0
    for factor in factors:
        lines = [str(factor.name), *columns(_rows(factor)).splitlines()]
        width = max(map(len, lines)) + 5
        if used + width > _MOST_COLUMNS and bands[-1]:
            bands.append([])
            used = 0
        bands[-1].append([line.ljust(width) for line in lines])
        used += width

    def joined(band: list[list[str]]) -> str:
        height = max(map(len, band))
        padded = [lines + [" " * len(lines[0])] * (height - len(lines)) for lines in band]
        return "\n".join(f"   {''.join(cells)}".rstrip() for cells in zip(*padded, strict=True))

    return "\n\n".join(map(joined, bands))


def _in_html(equation: str, factors: list[Factor]) -> str:
    tables = "".join(html_table(_rows(each), str(each.name)) for each in factors)
    style = "display: flex; flex-wrap: wrap; align-items: flex-start; gap: 2em"
    return as_html(equation, markup=f'<div style="{style}">{tables}</div>')
