"""Changes to a DGM, made on a draft so that one that fails leaves the model as it was."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from pgm.errors import InvalidModel, listing
from pgm.factors.aligning import spell
from pgm.factors.factor import Factor, adopt, renamed, stored_form
from pgm.factors.variable import Name, State, Variable, checked_name, like
from pgm.models.conditional import Table, conditional_factor
from pgm.models.descriptions import Description
from pgm.models.gates import Rule
from pgm.models.structure import Structure


@dataclass
class Draft:
    variables: dict[Name, Variable | None]
    parents: dict[Name, tuple[Name, ...]]
    tables: dict[Name, Factor | Rule]
    descriptions: dict[Name | None, Description]
    new_names: dict[Name, Name] = field(default_factory=dict)

    def add_arc(self, parent: Name, child: Name) -> None:
        if parent in self.parents[child]:
            raise InvalidModel(f"the model has the arc {parent} -> {child} already")
        self._check_no_path(child, parent)
        self.parents[child] += (parent,)
        if child in self.tables:
            self._set(child, self._table(child) * _ones(self._variable(parent)))

    def remove_arc(self, parent: Name, child: Name, weights: Table | None) -> None:
        self._cut(parent, child)
        if child in self.tables or weights is not None:
            table, variable = self._table(child), self._variable(parent)
            shares = (
                _ones(variable).normalize()
                if weights is None
                else conditional_factor((variable,), weights)
            )
            self._set(child, (table * shares).sum_out(parent))

    def reverse_arc(self, parent: Name, child: Name) -> None:
        """By Bayes' rule, after each has taken the other's parents."""
        self._cut(parent, child)
        self._check_no_path(parent, child)
        if parent not in self.tables and child not in self.tables:
            self.parents[parent] += (child,)
            return
        joint = self._table(parent) * self._table(child)
        of_both = tuple(dict.fromkeys(self.parents[child] + self.parents[parent]))
        self.parents[child], self.parents[parent] = of_both, (*of_both, child)
        of_child = joint.sum_out(parent)
        self._set(child, of_child)
        quotient = joint / of_child
        table, in_logs = stored_form(quotient)
        # A row for what cannot happen has no weight, so any will do.
        is_void = (quotient.log_values == -np.inf).all(quotient.names.index(parent), keepdims=True)
        even = 1 / self._variable(parent).size
        table = np.where(is_void, np.log(even) if in_logs else even, table)
        self._set(parent, adopt(quotient.variables, table, in_logs))

    def remove_variable(self, name: Name, order: list[Name]) -> None:
        """Its arcs are reversed, earliest child first, until nothing depends on it."""
        for child in [each for each in order if name in self.parents[each]]:
            if name in self.tables or child in self.tables:
                self.reverse_arc(name, child)
            else:
                self._cut(name, child)
        del self.variables[name], self.parents[name]
        self.tables.pop(name, None)
        self.descriptions.pop(name, None)

    def rename_variable(self, old: Name, new: Name) -> None:
        if (new := checked_name(new)) in self.variables and new != old:
            raise InvalidModel(f"the model has {new!r} already")
        if variable := self.variables[old]:
            self._relabel(old, like(variable, new))

        if own := self.descriptions.pop(old, None):
            self.descriptions[new] = replace(own, title=str(new)) if own.title == str(old) else own
        self.new_names[old] = new

        def now(name: Name) -> Name:
            return self.new_names.get(name, name)

        self.variables = {now(name): each for name, each in self.variables.items()}
        self.tables = {now(name): each for name, each in self.tables.items()}
        self.parents = {now(name): tuple(map(now, own)) for name, own in self.parents.items()}

    def rename_state(self, name: Name, old: State, new: State) -> None:
        states = list(self._variable(name).states)
        states[self._variable(name).index(old)] = new
        self._relabel(name, Variable(name, states))

    def remove_state(self, name: Name, state: State) -> None:
        position, states = self._variable(name).index(state), self._variable(name).states
        self.variables[name] = Variable(name, states[:position] + states[position + 1 :])
        if name in self.descriptions:
            self.descriptions[name] = self.descriptions[name].without_state(position)
        for child in self._having(name):
            table, in_logs = stored_form(old := self._table(child))
            family = self._family(child)
            rest = adopt(family, np.delete(table, position, old.names.index(name)), in_logs)
            sums = rest.sum_out(child)
            if (is_void := sums.log_values == -np.inf).any():
                where = spell(family[:-1], np.argwhere(is_void)[0]) or "nothing"
                raise InvalidModel(
                    f"given {where}, {name!r} has no state but {state!r}; set that row first"
                )
            self._set(child, (rest / sums if child == name else rest).named(old.name))

    def set_row(self, name: Name, given: Mapping[Name, Any], row: Table) -> None:
        old = self._table(name)
        *parents, child = old.variables
        if set(given) != set(self.parents[name]):
            raise InvalidModel(
                f"a row of {name!r} needs a state for each of {listing(self.parents[name])}"
            )
        table, in_logs = stored_form(old)
        new, table = conditional_factor((child,), row), table.copy()
        place = tuple(each.index(given[each.name]) for each in parents)
        table[place] = new.log_values if in_logs else new.values
        self.tables[name] = adopt(old.variables, table, in_logs).named(old.name)

    def _variable(self, name: Name) -> Variable:
        if (variable := self.variables[name]) is None:
            raise InvalidModel(f"this needs to know the states of {name!r}")
        return variable

    def _family(self, name: Name) -> tuple[Variable, ...]:
        return tuple(map(self._variable, (*self.parents[name], name)))

    def _table(self, name: Name) -> Factor:
        if (table := self.tables.get(name)) is None:
            raise InvalidModel(f"this needs a table for {name!r}; set_table gives it one")
        return table if isinstance(table, Factor) else table.as_kept()

    def _set(self, name: Name, table: Factor) -> None:
        self.tables[name] = conditional_factor(self._family(name), table)

    def _having(self, name: Name) -> list[Name]:
        return [each for each in self.tables if each == name or name in self.parents[each]]

    def _relabel(self, name: Name, variable: Variable) -> None:
        self.variables[name] = variable
        for child in self._having(name):
            table, family = self.tables[child], self._family(child)
            if isinstance(table, Factor):
                self.tables[child] = renamed(table, family).named(table.name)
            else:
                self.tables[child] = replace(table, variables=family)

    def _cut(self, parent: Name, child: Name) -> None:
        if parent not in self.parents[child]:
            raise InvalidModel(f"the model has no arc {parent} -> {child}")
        self.parents[child] = tuple(each for each in self.parents[child] if each != parent)

    def _check_no_path(self, source: Name, target: Name) -> None:
        scopes = [(*own, name) for name, own in self.parents.items()]
        if source in Structure(list(self.variables), scopes, is_directed=True).ancestors([target]):
            raise InvalidModel(f"the arc {target} -> {source} would close a directed cycle")


def _ones(variable: Variable) -> Factor:
    return adopt((variable,), np.ones(variable.size))
