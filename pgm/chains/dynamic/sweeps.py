"""Passes along a sequence of rows, a block at a time."""

from __future__ import annotations  # or naming np.random would import it

import math
from collections.abc import Iterator
from itertools import islice

import numpy as np

from pgm.cases.rows import Cases
from pgm.chains.dynamic.blocks import Block, Pattern, logs_of, n_belief_entries
from pgm.chains.dynamic.template import Template
from pgm.errors import ImpossibleEvidence, InvalidQuestion
from pgm.factors.variable import Name
from pgm.inference.questions import Question
from pgm.inference.questions.argmax import ArgmaxQuestion
from pgm.inference.questions.contraction import MaxOutQuestion, SumOutQuestion
from pgm.inference.questions.sampling import SampleQuestion
from pgm.limits import Limits
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Floats, Ints

_ENTRIES_PER_BLOCK, _MOST_TABLES_PER_BLOCK = 2**19, 1024
_ENTRIES_PER_CALL = 2**24  # of a kernel, which Ctrl-C must wait for
_MOST_ENTRIES_KEPT = 2**23  # in all the beliefs of a forward pass; past it, most are made again

Families = dict[int, tuple[Ints, Floats]]  # for each stage, steps and their entries' posteriors


def coded(template: Template, cases: Cases, n_more: int = 0) -> tuple[Ints, Pattern]:
    """Steps x variables, with rows of gaps at the end."""
    if cases.weights is not None:
        raise InvalidQuestion(
            "the steps of a sequence have no weights; leave those out with ignore="
        )
    sizes = [each.size for each in template.variables.values()]
    codes = np.tile(sizes, (cases.n_rows + n_more, 1))
    for place, name in enumerate(template.variables):
        if name in cases.columns:
            codes[: cases.n_rows, place] = cases.columns[name]
    shown = dict(zip(template.variables, (codes < sizes).T, strict=True))
    always = frozenset(name for name, rows in shown.items() if rows.all())
    return codes, Pattern(
        always, frozenset(name for name, rows in shown.items() if rows.any()) - always
    )


class Sweeper:
    """It keeps its blocks, and so its plans, when `template` gets other numbers."""

    def __init__(self, template: Template, pattern: Pattern, limits: Limits) -> None:
        self.template, self._pattern, self._limits = template, pattern, limits
        self._blocks: dict[tuple[int, int], Block] = {}
        self._ranks: dict[Name, int] | None = None
        self._n_entries, n_variables = n_belief_entries(template, pattern), len(template.variables)
        in_tables = sum(each.table.values.size for each in template.stages)
        of_a_step = self._n_entries * n_variables + in_tables
        self._n_filtered = max(
            min(_ENTRIES_PER_CALL // of_a_step, _ENTRIES_PER_BLOCK // 8 // in_tables), 1
        )
        self._length = max(
            min(_ENTRIES_PER_BLOCK // of_a_step, _MOST_TABLES_PER_BLOCK // n_variables), 1
        )

    def block(self, start: int, length: int) -> Block:
        if (key := (min(start, self.template.n_early), length)) not in self._blocks:
            if length > 1 and self._ranks is None:
                self._ranks = self.block(self.template.n_early, 1).ranks()
            ranks = self._ranks if length > 1 else None
            self._blocks[key] = Block(self.template, self._pattern, *key, self._limits, ranks)
        return self._blocks[key]

    def filtered(
        self, codes: Ints, rows: range, step: int, belief: Floats
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """As `Block.filtered`, some rows at a time. The first of them is of this step."""
        while rows:
            n_rows = 1 if step < self.template.n_early else self._n_filtered
            found = self.block(step, 1).filtered(self.template, codes, rows[:n_rows], belief)
            _, gains, belief = found
            if gains[-1] == -math.inf:
                raise ImpossibleEvidence(
                    f"the row of step {step + gains.argmin():,} is impossible, "
                    "given those before it"
                )
            yield found
            rows, step = rows[n_rows:], step + n_rows

    def log_total(self, codes: Ints) -> float:
        return math.fsum(gain for _, gain in self._forward(codes, SumOutQuestion, 0, np.zeros(1)))

    def smoothed(self, codes: Ints) -> tuple[float, Iterator[tuple[int, Families]]]:
        """The log-likelihood; and from the last block to the first, its start and posteriors."""
        total, blocks = self._backward(codes, SumOutQuestion)

        def families() -> Iterator[tuple[int, Families]]:
            after = None
            for start, block, before in blocks:
                evidence, own = (
                    block.evidence(codes, start),
                    block.ones_after if after is None else after,
                )
                found = block.posteriors(self.template, evidence, before, own)
                after = block.ends_of(found)[0] - np.where(before > -np.inf, before, 0.0)
                yield start, block.families_of(found)

        return total, families()

    def traced(self, codes: Ints, random: np.random.Generator | None) -> tuple[Ints, float]:
        """A sample, or without a generator the argmax and its log score."""
        total, blocks = self._backward(codes, SumOutQuestion if random else MaxOutQuestion)
        path, after = codes.copy(), None
        for start, block, before in blocks:
            evidence, own = (
                block.evidence(codes, start),
                block.ones_after if after is None else after,
            )
            question = (SampleQuestion if random else ArgmaxQuestion).about(None, evidence)
            with block.run(self.template, question, evidence, before, own) as run:
                states = next(run.samples(1, random))[1][0] if random else next(run.best(1))[1]
            states[list(evidence.observed)] = evidence.states
            path[start : start + block.length], after = block.choices_in(states)
        return path, total

    def _block_at(self, codes: Ints, start: int) -> Block:
        """The last ones have lengths that are powers of two, so that few are ever planned."""
        n_left = len(codes) - start
        return self.block(
            start, self._length if n_left >= self._length else 1 << n_left.bit_length() - 1
        )

    def _forward(
        self, codes: Ints, kind: type[Question], start: int, belief: Floats
    ) -> Iterator[tuple[tuple[int, Block, Floats], float]]:
        """Each block with its start and the belief before it; and what it adds to the log total."""
        while start < len(codes):
            block = self._block_at(codes, start)
            evidence = block.evidence(codes, start)
            question = kind.about(block.later, evidence)
            with block.run(self.template, question, evidence, belief, block.ones_after) as run:
                logs = logs_of(run.results, run.in_logs)
            gain = float(logs.max())
            if gain > -math.inf and kind is SumOutQuestion:
                gain += math.log(np.exp(logs - gain).sum())
            yield (start, block, belief), gain
            if gain == -math.inf:
                return
            start, belief = start + block.length, logs - gain

    def _backward(
        self, codes: Ints, kind: type[Question]
    ) -> tuple[float, Iterator[tuple[int, Block, Floats]]]:
        """The forward pass's total, and its blocks in reverse, made again from checkpoints."""
        n_blocks = len(codes) // self._length + 1
        stride = math.isqrt(n_blocks) if n_blocks * self._n_entries > _MOST_ENTRIES_KEPT else 1
        checkpoints, total = [], 0.0
        with Progress(len(codes)) as progress:
            for number, (point, gain) in enumerate(self._forward(codes, kind, 0, np.zeros(1))):
                checkpoints += [point] * (number % stride == 0)
                if (total := total + gain) == -math.inf:
                    self._refuse(codes, *point)
                progress.advance(point[1].length)

        def blocks() -> Iterator[tuple[int, Block, Floats]]:
            for start, block, belief in reversed(checkpoints):
                again = islice(self._forward(codes, kind, start, belief), stride)
                yield from (
                    [each for each, _ in again][::-1] if stride > 1 else [(start, block, belief)]
                )

        return total, blocks()

    def _refuse(self, codes: Ints, start: int, block: Block, belief: Floats) -> None:
        list(self.filtered(codes, range(start, start + block.length), start, belief))


def add_marginals(
    template: Template, families: Families, start: int, into: dict[Name, Floats]
) -> None:
    for number, (steps, entries) in families.items():
        if (table := into.get(template.stages[number].name)) is not None:
            table[start + steps] = entries.reshape(len(steps), -1, table.shape[1]).sum(axis=1)
