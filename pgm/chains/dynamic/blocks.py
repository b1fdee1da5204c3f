"""A few consecutive steps as one factor graph, whose plans serve all along a sequence.

What came before is one table over the variables that the block still needs, and what comes after is
another. Variables are named (name, step), with the steps counted from the block's start.
"""

import math
from typing import NamedTuple

import numpy as np

from pgm.chains.dynamic.template import Template
from pgm.engine.evidence import Evidence, Likelihoods
from pgm.engine.numerics import log_mask
from pgm.engine.planning.plan import Plan
from pgm.engine.running.outcome import Outcome
from pgm.engine.running.repeating import Rounds, run_repeatedly
from pgm.engine.tables import PackedTables, pack_flat, shared_among
from pgm.errors import TooLarge
from pgm.factors.factor import adopt, stored_form
from pgm.factors.variable import Name, like
from pgm.inference.lowering.network import Network
from pgm.inference.questions import Question
from pgm.inference.questions.table_marginals import TableMarginals, TableMarginalsQuestion
from pgm.inference.solver import Solver
from pgm.inference.variable_elimination import VariableElimination
from pgm.limits import Limits
from pgm.models.undirected import FactorGraph
from pgm.runtime.ragged import Floats, Ints, ints

_BYTES_PER_ENTRY = 128  # of a belief, in all its copies


class Pattern(NamedTuple):
    """The variables that every row shows, which then leave the beliefs; and those that some do."""

    always: frozenset[Name]
    sometimes: frozenset[Name]


def n_belief_entries(template: Template, pattern: Pattern) -> int:
    needed = template.needed_after(template.n_early)
    return math.prod(
        template.variables[name].size for name, _ in needed if name not in pattern.always
    )


class Block:
    """Beliefs are flat arrays of logs. `ranks` are as a block of one step has them."""

    def __init__(
        self,
        template: Template,
        pattern: Pattern,
        start: int,
        length: int,
        limits: Limits,
        ranks: dict[Name, int] | None = None,
    ) -> None:
        self.length, self._template = length, template
        if (n_entries := n_belief_entries(template, pattern)) * _BYTES_PER_ENTRY > limits.memory:
            raise TooLarge(
                f"the belief that one step hands to the next has 2^{math.log2(n_entries):.0f} "
                f"entries, which is past max_memory; {limits.ways_out}"
            )
        past = [(name, -lag) for name, lag in template.needed_after(start)]
        later = [(name, length - lag) for name, lag in template.needed_after(start + length)]
        keys = [*past, *((name, step) for step in range(length) for name in template.variables)]
        variables = {key: like(template.variables[key[0]], key) for key in keys}
        self._graph = graph = FactorGraph()
        for variable in variables.values():
            graph.add_variable(variable)
        ends = [[key for key in each if key[0] not in pattern.always] for each in (past, later)]
        self._shapes = [[variables[key].size for key in each] for each in ends]
        for end, shape in zip(ends, self._shapes, strict=True):
            graph.add(adopt(tuple(map(variables.__getitem__, end)), np.ones(shape)))
        stages = ints([template.stages_at(start + step) for step in range(length)])
        for (step, _), number in np.ndenumerate(stages):
            graph.add(template.stages[number].at(step))
        self._network = network = Network(graph)
        self._later, self._n_past = ends[1], len(past)
        self.earlier, self.later = map(network.numbered, ends)
        self.ones_before, self.ones_after = (np.zeros(math.prod(each)) for each in self._shapes)

        self._tables = np.concatenate([[0, 1], 2 + stages.ravel()])
        self._lengths = ints(
            [
                len(self.ones_before),
                len(self.ones_after),
                *(each.table.values.size for each in template.stages),
            ]
        )
        firsts = network.stored.starts[2 : 2 + stages.size].reshape(stages.shape)
        self._places = {
            number: (
                (stages == number).nonzero()[0],
                firsts[stages == number][:, None] + np.arange(self._lengths[2 + number]),
            )
            for number in np.unique(stages).tolist()
        }
        columns = {name: place for place, name in enumerate(template.variables)}
        self._steps, self._columns = ints([(step, columns[name]) for name, step in keys]).T
        self._hard = [n for n, (name, _) in enumerate(keys) if name in pattern.always]
        self._soft = ints(
            [n for n, (name, step) in enumerate(keys) if name in pattern.sometimes and step >= 0]
        )
        self._sizes = network.skeleton.sizes[self._soft]
        self._states = np.concatenate([ints([]), *map(np.arange, self._sizes)])
        self._gaps = self._sizes.repeat(self._sizes)
        # Each variable goes in the step that last needs it, as a block of one step would have it.
        order = (
            sorted(keys, key=lambda key: (key[1] + template.reach[key[0]], ranks.get(key[0], 0)))
            if ranks
            else "auto"
        )
        self._solver = Solver(network, order, limits)
        self._reading: tuple[Ints, Ints, Ints, Ints] | None = None

    def ranks(self) -> dict[Name, int]:
        """The order in which this block of one step eliminates a variable of each name."""
        engine = VariableElimination(self._graph, max_memory=self._solver.limits.memory)
        keys = list(self._graph.variables)
        given = {keys[each]: self._graph.variables[keys[each]].states[0] for each in self._hard}
        order = [
            *engine.plan("marginal", self._later, given).order,
            *engine.plan("log_partition", given=given).order,
        ]
        names = dict.fromkeys([*(name for name, _ in order), *self._template.variables])
        return {name: rank for rank, name in enumerate(names)}

    def evidence(self, codes: Ints, start: int) -> Evidence:
        """From steps x variables, in which a gap is the variable's size."""
        states, logs = self._findings(codes[start + self._steps, self._columns])
        hard = dict(zip(self._hard, states.tolist(), strict=True))
        return Evidence(hard, Likelihoods(self._soft, self._sizes, logs))

    def _findings(self, own: Ints) -> tuple[Ints, Floats]:
        """From the codes of the block's variables, along the last axis."""
        seen = own[..., self._soft].repeat(self._sizes, axis=-1)
        return own[..., self._hard], log_mask((seen == self._states) | (seen == self._gaps))

    def filtered(
        self, template: Template, codes: Ints, rows: range, belief: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """Run a block of one step on each row.

        Return each one's marginals end to end, what it adds to the log total, and the last belief.
        """
        own = codes[np.arange(rows.start, rows.stop)[:, None] + self._steps, self._columns]
        states, log_weights = self._findings(own)
        question = TableMarginalsQuestion(None, tuple(self._hard), tuple(self._soft.tolist()))
        plan = self._solver.planned(question).plan.unsliced
        plan.check(self._solver.limits)
        self._reading = self._reading or self._reading_of(plan)
        carried, wanted, columns, firsts = self._reading
        entries, gains = np.zeros((len(rows), len(wanted))), np.full(len(rows), -np.inf)
        rounds = Rounds(
            states.ravel(), log_weights.ravel(), carried, wanted, entries.ravel(), gains
        )
        later = run_repeatedly(
            plan, self._stored(template, belief, self.ones_after), belief, rounds
        )
        starts = template.state_starts
        marginals = np.zeros((len(rows), starts[-1]))
        marginals[:, columns] = np.add.reduceat(entries, firsts, axis=1)
        for number in (each for each in self._hard if each >= self._n_past):
            marginals[np.arange(len(rows)), starts[self._columns[number]] + own[:, number]] = 1.0
        return marginals, gains, later

    def _reading_of(self, plan: Plan) -> tuple[Ints, Ints, Ints, Ints]:
        """The next belief's places in the results; and those of each marginal entry's terms."""
        stored, starts = self._network.stored, self._template.state_starts
        places = plan.stored_places(stored, np.zeros(len(self._hard), np.int64))
        tables = stored.starts.searchsorted(places, "right") - 1
        (carried,) = (tables == 1).nonzero()
        variables = tables - 2
        (wanted,) = ((variables >= 0) & ~np.isin(variables + self._n_past, self._hard)).nonzero()
        offsets, variables = (places - stored.starts[tables])[wanted], variables[wanted]
        columns = starts[variables] + offsets % np.diff(starts)[variables]
        order = columns.argsort(kind="stable")
        distinct, firsts = np.unique(columns[order], return_index=True)
        return carried[places[carried].argsort()], wanted[order], distinct, firsts

    def _stored(self, template: Template, before: Floats, after: Floats) -> PackedTables:
        tables, in_logs = zip(*(stored_form(each.table) for each in template.stages), strict=True)
        are_logs = np.array([True, True, *in_logs])
        return shared_among(
            pack_flat([before, after, *tables], self._lengths, are_logs), self._tables
        )

    def run(
        self,
        template: Template,
        question: Question,
        evidence: Evidence,
        before: Floats,
        after: Floats,
    ) -> Outcome:
        """With the numbers of any template of the same shape."""
        job, stored = self._solver.planned(question), self._stored(template, before, after)
        return self._solver.eliminator.run(job, stored, evidence, question.normalises)

    def posteriors(
        self, template: Template, evidence: Evidence, before: Floats, after: Floats
    ) -> TableMarginals:
        question = TableMarginalsQuestion.about(None, evidence)
        with self.run(template, question, evidence, before, after) as run:
            return question.answer(run, self._network, evidence)

    def ends_of(self, found: TableMarginals) -> tuple[Floats, Floats]:
        """The log posteriors of what is before and after."""
        middle, stop = self._network.stored.starts[1:3]
        logs = logs_of(found.entries[:stop], found.in_logs)
        return logs[:middle], logs[middle:]

    def families_of(self, found: TableMarginals) -> dict[int, tuple[Ints, Floats]]:
        """For each stage, its steps, and the posterior of its table's entries in each."""
        return {
            number: (steps, found.probabilities[places])
            for number, (steps, places) in self._places.items()
        }

    def choices_in(self, states: Ints) -> tuple[Ints, Floats]:
        """Steps x variables; and what the block before must agree with, as a belief."""
        chosen = np.full(self._shapes[0], -np.inf)
        chosen[tuple(states[list(self.earlier)])] = 0.0
        return states[self._n_past :].reshape(self.length, -1), chosen.ravel()


def logs_of(entries: Floats, in_logs: bool) -> Floats:
    with np.errstate(divide="ignore"):
        return entries.ravel().copy() if in_logs else np.log(entries.ravel())
