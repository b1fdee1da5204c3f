"""The evidence of each row of a batch."""

from functools import cached_property

import numpy as np

from pgm.cases.rows import Cases
from pgm.engine.evidence import NO_EVIDENCE, Evidence, Likelihoods
from pgm.engine.numerics import log_mask
from pgm.errors import InvalidQuestion, listing
from pgm.inference.lowering.network import Network
from pgm.runtime.ragged import Floats, Ints, Ragged, ints, offsets_in, starts_of


class EvidenceRows:
    """What all the rows share, a column of states for some variables, and likelihoods by row."""

    def __init__(
        self,
        sizes: Ints,
        n_rows: int,
        common: Evidence,
        columns: dict[int, Ints],
        by_row: Likelihoods | None,
    ) -> None:
        self._sizes, self.n_rows, self.common = sizes, n_rows, common
        self._columns, self._by_row = columns, by_row

    @classmethod
    def of(
        cls,
        network: Network,
        cases: Cases,
        common: Evidence = NO_EVIDENCE,
        by_row: Likelihoods | None = None,
    ) -> "EvidenceRows":
        sizes = network.skeleton.sizes
        columns = {network.numbers[name]: column for name, column in cases.columns.items()}
        if both := columns.keys() & common.hard.keys():
            raise InvalidQuestion(
                f"{listing(network.named(both))} cannot be both a column and in given; "
                "ignore= leaves a column out"
            )
        columns = {each: own for each, own in columns.items() if (own < sizes[each]).any()}
        if by_row and (both := {each for each in common.hard if each in by_row}):
            columns |= {each: np.full(cases.n_rows, common.hard[each]) for each in both}
            hard = {each: state for each, state in common.hard.items() if each not in both}
            common = Evidence(hard, common.soft)
        return cls(sizes, cases.n_rows, common, columns, by_row)

    def part(self, rows: slice) -> "EvidenceRows":
        columns = {each: column[rows] for each, column in self._columns.items()}
        by_row = self._by_row and self._by_row.of_rows(rows)
        return EvidenceRows(
            self._sizes, len(range(self.n_rows)[rows]), self.common, columns, by_row
        )

    def of_row(self, row: int) -> Evidence:
        codes = ((each, int(column[row])) for each, column in self._columns.items())
        seen = {each: code for each, code in codes if code < self._sizes[each]}
        soft = self.common.soft
        if self._by_row:
            own = self._by_row.of_rows(row)
            soft = (
                {**soft, **{each: own[each] + soft.get(each, 0.0) for each in own}} if soft else own
            )
        return Evidence(self.common.hard | seen, soft)

    @cached_property
    def blank(self) -> Evidence:
        """What the rows share, with soft evidence of no effect wherever they may differ."""
        by_row = self._by_row.variables if self._by_row else ints([])
        variables = np.union1d(by_row, ints(list(self._columns))) if self._columns else by_row
        sizes = self._sizes[variables]
        ones = Likelihoods(variables, sizes, np.zeros(sizes.sum()))
        return Evidence(
            self.common.hard, {**ones, **self.common.soft} if self.common.soft else ones
        )

    def log_weights(self, rows: slice) -> Floats:
        """Rows x the states of the variables that are weighted in `blank`."""
        shared = self.blank.log_weights
        if self._columns:
            codes, owners, states, gaps = self._coded
            seen = codes[owners, rows]
            logs = log_mask((seen == states) | (seen == gaps)).T
            if self.common.weighted:
                logs += shared
        elif self._by_row and not self.common.weighted:
            return self._by_row.logs[rows]
        else:
            logs = np.tile(shared, (len(range(self.n_rows)[rows]), 1))
        if self._by_row:
            logs[:, self._places_by_row] += self._by_row.logs[rows]
        return logs

    @cached_property
    def _coded(self) -> tuple[np.ndarray, Ints, Ints, Ints]:
        """Variables x rows of codes, and for each state its variable, position and gap code."""
        sizes = self._sizes[list(self.blank.weighted)]
        codes = np.tile(sizes[:, None].astype(np.int32), (1, self.n_rows))
        for place, each in enumerate(self.blank.weighted):
            codes[place] = self._columns.get(each, sizes[place])
        owners = np.arange(len(sizes)).repeat(sizes)
        return codes, owners, offsets_in(starts_of(sizes))[:, None], sizes[owners][:, None]

    @cached_property
    def _places_by_row(self) -> Ints:
        assert self._by_row is not None
        weighted = ints(self.blank.weighted)
        starts = starts_of(self._sizes[weighted])
        return Ragged(starts, starts).positions(weighted.searchsorted(self._by_row.variables)).items
