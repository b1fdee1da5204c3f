"""A DGM that repeats in time."""

from __future__ import annotations  # or naming np.random would import it

import copy
from collections.abc import Iterable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from pgm.arguments import checked_count, seeded
from pgm.cases.rows import Cases, Reading, Rows, read_cases
from pgm.chains.dynamic.sweeps import Sweeper, add_marginals, coded
from pgm.chains.dynamic.template import Previous, Stage, Template
from pgm.chains.dynamic.tracking import DynamicTracker
from pgm.errors import InvalidModel, InvalidQuestion
from pgm.factors.coding import decode
from pgm.factors.factor import Factor, adopt, stored_form, wrap
from pgm.factors.variable import (
    Name,
    Names,
    State,
    Variable,
    as_mapping,
    as_names,
    like,
    unknown_variable,
)
from pgm.limits import MAX_WORK, Memory, read_limits
from pgm.models.conditional import Table, conditional_factor
from pgm.models.descriptions import Described
from pgm.models.dgm import DGM, dgm_of
from pgm.models.gates import Gate
from pgm.results import BatchMarginals, Explanation
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Floats, Ints

_WAYS_OUT = "observe more variables in every row, or unroll the network and approximate"
_BYTES_PER_UNROLLED = 1000  # variable


class Declaration(NamedTuple):
    """Each table is under its first step: as it was given, or as a Factor once it is checked."""

    variable: Variable
    parents: tuple[tuple[Name, int], ...]  # each with its lag
    tables: dict[int, Any]
    is_static: bool = False


class DynamicNetwork(Described):
    """Variables that have a state at every step, with parents in that step or at any lag.

    Its questions take `rows`, [a table of cases](cases.md) with a row a step, and the `missing`,
    `encoding`, `header` and `ignore` of those. The limits are as in `VariableElimination`.
    """

    def __init__(self, *, max_memory: Memory = None, max_work: float = MAX_WORK) -> None:
        self._limits = read_limits(max_memory, max_work, _WAYS_OUT)
        self._declared: dict[Name, Declaration] = {}
        self._sweeper: tuple[Any, Sweeper] | None = None
        self._template: Template | None = None
        self.report: Any = None

    def add(
        self,
        name: Name,
        states: int | Iterable[State],
        table: Table | Gate | None = None,
        parents: Names = None,
        first: Table | Gate | None = None,
        early: Mapping[int, Table | Gate] | None = None,
    ) -> None:
        """As in a DGM, but a parent may be the `Previous` of any variable, even one added later.

        Until all the parents exist, `first` is the table over those of the same step. From a step
        in `early`, its table holds, over the parents that exist by then. Without any, `fit` can
        find the tables.
        """
        listed = as_names([] if parents is None else parents)
        family = tuple(
            (each.name, int(each.lag)) if isinstance(each, Previous) else (each, 0)
            for each in listed
        )
        lag, tables = max((lag for _, lag in family), default=0), dict(as_mapping(early, "early"))
        if not all(step in range(1, lag) for step in tables) or (first is not None and not lag):
            raise InvalidModel(
                f"first and early are for the steps before all parents of {name!r} exist"
            )
        if lag and (table is None) != (first is None):
            raise InvalidModel(f"{name!r} has earlier parents, so it needs both a table and first=")
        tables = {0: first, **{int(step): tables[step] for step in sorted(tables)}} | {lag: table}
        self._add(Declaration(Variable(name, states), family, tables))

    def add_static(
        self,
        name: Name,
        states: int | Iterable[State],
        table: Table | Gate | None = None,
        parents: Names = None,
    ) -> None:
        """A variable that never changes. Its parents are static too."""
        for parent in (listed := as_names([] if parents is None else parents)):
            if parent not in self._declared or not self._declared[parent].is_static:
                raise InvalidModel(f"the parents of {name!r} must be static, and {parent!r} is not")
        self._add(
            Declaration(
                Variable(name, states), tuple((each, 0) for each in listed), {0: table}, True
            )
        )

    def _add(self, new: Declaration) -> None:
        if (name := new.variable.name) in self._declared:
            raise InvalidModel(f"the model has {name!r} already")
        for parent, lag in new.parents:
            if not lag and parent not in self._declared:
                raise unknown_variable(parent, self._declared)
        known = self.variables | {name: new.variable}
        is_ready = all(parent in known for parent, _ in new.parents)
        self._declared[name] = _checked(new, known) if is_ready else copy.deepcopy(new)
        self._template = self._sweeper = None

    @property
    def variables(self) -> dict[Name, Variable]:
        """Name to Variable."""
        return {name: each.variable for name, each in self._declared.items()}

    def table(self, name: Name, step: int | None = None) -> Factor:
        """A variable's usual table, or that at a step. An earlier parent is named (name, -lag)."""
        if name not in self._declared:
            raise unknown_variable(name, self._declared)
        last = np.inf if step is None else checked_count(step, "step")
        return [each for each in self.template.stages if each.name == name and each.start <= last][
            -1
        ].table

    def check_tables(self) -> None:
        """Some may have waited for a parent that was added later."""
        if not (known := self.variables):
            raise InvalidModel("the dynamic network has no variables")
        self._declared = {name: _checked(each, known) for name, each in self._declared.items()}

    @property
    def declarations(self) -> dict[Name, Declaration]:
        self.check_tables()
        return dict(self._declared)

    @property
    def template(self) -> Template:
        if self._template is None:
            stages = []
            for name, (variable, parents, tables, is_static) in self.declarations.items():
                if any(each is None for each in tables.values()):
                    raise InvalidModel(f"the model has no table for {name!r}; pgm.fit can find it")
                for step, table in tables.items():
                    stages.append(
                        Stage(name, step, tuple(each for each in parents if each[1] <= step), table)
                    )
                if is_static:
                    same = adopt((like(variable, (name, -1)), variable), np.eye(variable.size))
                    stages.append(Stage(name, 1, ((name, 1),), same))
            self._template = Template(self.variables, stages)
        return self._template

    def with_tables(self, tables: Mapping[tuple[Name, int], Factor]) -> DynamicNetwork:
        result = copy.copy(self)
        for name, each in self._declared.items():
            own = {step: tables.get((name, step), table) for step, table in each.tables.items()}
            result._declared[name] = each._replace(tables=own)
        return result

    def unroll(self, n_steps: int) -> DGM:
        """The DGM of some steps, whose variables are named (name, step), from step 0."""
        template, steps = self.template, range(checked_count(n_steps, "n_steps"))
        need = len(steps) * len(template.variables) * _BYTES_PER_UNROLLED
        self._limits.check_bytes(need, f"a DGM of {n_steps:,} steps", "or unroll fewer")
        return dgm_of(
            template.stages[each].at(step) for step in steps for each in template.stages_at(step)
        )

    def filter(self, rows: Rows, names: Names = None, **reading: Any) -> BatchMarginals:
        """For each name, its posterior given the rows up to each step, as steps x states."""
        codes, sweeper = self._read(rows, reading)
        result, done = self._room_for(names, len(codes)), 0
        with Progress(len(codes), "is filtering") as progress:
            for found, _, _ in sweeper.filtered(codes, range(len(codes)), 0, np.zeros(1)):
                for name, table in result.items():
                    table[done : done + len(found)] = found[:, sweeper.template.spans[name]]
                done += len(found)
                progress.advance(len(found))
        return result

    def marginals(self, rows: Rows, names: Names = None, **reading: Any) -> BatchMarginals:
        """As `filter`, but given all the rows: this is smoothing."""
        return self._smoothed(*self._read(rows, reading), names, 0)

    def forecast(
        self, rows: Rows, n_steps: int, names: Names = None, **reading: Any
    ) -> BatchMarginals:
        """As `marginals`, for some steps after the rows."""
        codes, sweeper = self._read(rows, reading, checked_count(n_steps, "n_steps"))
        return self._smoothed(codes, sweeper, names, len(codes) - n_steps)

    def log_likelihood(self, rows: Rows, **reading: Any) -> float:
        """The log of the rows' probability, or -inf."""
        codes, sweeper = self._read(rows, reading)
        return sweeper.log_total(codes)

    def argmax(self, rows: Rows, **reading: Any) -> Explanation[dict[Name, NDArray[Any]], float]:
        """The likeliest history: a column of states for each name, seen or not."""
        codes, sweeper = self._read(rows, reading)
        path, score = sweeper.traced(codes, None)
        return Explanation(self._decoded(path), score, lambda: sweeper.log_total(codes))

    def sample(
        self, rows: Rows | int, seed: int | np.random.Generator | None = None, **reading: Any
    ) -> dict[Name, NDArray[Any]]:
        """One history of a number of steps, or one from the posterior of some rows."""
        n_more = (
            checked_count(int(rows), "the number of steps") if isinstance(rows, Integral) else 0
        )
        codes, sweeper = self._read({} if isinstance(rows, Integral) else rows, reading, n_more)
        return self._decoded(sweeper.traced(codes, seeded(seed))[0])

    def tracker(self) -> DynamicTracker:
        """For filtering as the observations arrive, in constant memory."""
        return DynamicTracker(self.template, self._limits)

    def _read(self, rows: Rows, reading: dict[str, Any], n_more: int = 0) -> tuple[Ints, Sweeper]:
        for option in reading.keys() - {"missing", "encoding", "header", "ignore"}:
            raise InvalidQuestion(f"a dynamic network's questions have no option {option!r}")
        template = self.template
        cases: Cases = read_cases(rows, template.variables, Reading(**reading))
        n_steps = cases.n_rows + n_more
        self._limits.check_bytes(
            24.0 * n_steps * len(template.variables),
            f"a history of {n_steps:,} steps",
            "or use a tracker",
        )
        codes, pattern = coded(template, cases, n_more)
        if (kept := self._sweeper) is None or kept[0] != pattern:
            kept = self._sweeper = pattern, Sweeper(template, pattern, self._limits)
        return codes, kept[1]

    def _room_for(self, names: Names, n_steps: int) -> BatchMarginals:
        result, variables = BatchMarginals(), self.variables
        result.variables, result.impossible = variables, []
        for name in (listed := list(variables) if names is None else as_names(names)):
            if name not in variables:
                raise unknown_variable(name, variables)
        need = 8.0 * n_steps * sum(variables[name].size for name in listed)
        self._limits.check_bytes(
            need, f"the answer for {n_steps:,} steps", "or name fewer variables"
        )
        result.update((name, np.empty((n_steps, variables[name].size))) for name in listed)
        return result

    def _smoothed(self, codes: Ints, sweeper: Sweeper, names: Names, first: int) -> BatchMarginals:
        result = self._room_for(names, len(codes) - first)
        for start, families in sweeper.smoothed(codes)[1]:
            wanted: dict[int, tuple[Ints, Floats]] = {
                number: (steps[is_wanted], entries[is_wanted])
                for number, (steps, entries) in families.items()
                if (is_wanted := start + steps >= first).any()
            }
            add_marginals(sweeper.template, wanted, start - first, result)
            if start <= first:
                break
        return result

    def _decoded(self, path: Ints) -> dict[Name, NDArray[Any]]:
        columns = zip(self.variables.items(), path.T, strict=True)
        return {name: decode(variable, column) for (name, variable), column in columns}

    def __getstate__(self) -> dict[str, Any]:
        copies = {"_declared": dict(self._declared), "_descriptions": self.descriptions}
        return vars(self) | copies | {"_sweeper": None, "_template": None}

    def _describable(self) -> dict[Name, Variable]:
        return self.variables

    def __repr__(self) -> str:
        return f"<DynamicNetwork with {len(self._declared)} variables a step>"


def family_at(
    declared: Declaration, step: int, known: Mapping[Name, Variable]
) -> tuple[Variable, ...]:
    """The axes of the table that holds from this step."""
    for name, _ in declared.parents:
        if name not in known:
            raise unknown_variable(name, known)
    parents = (
        like(known[name], (name, -lag) if lag else name)
        for name, lag in declared.parents
        if lag <= step
    )
    return (*parents, declared.variable)


def _checked(declared: Declaration, known: Mapping[Name, Variable]) -> Declaration:
    """A gate is written out."""
    tables = {}
    for step, table in declared.tables.items():
        family = family_at(declared, step, known)
        if isinstance(table, Gate):
            table = wrap(family, *stored_form(table.rule_for(family).as_kept()))
        tables[step] = None if table is None else conditional_factor(family, table)
    return declared._replace(tables=tables)
