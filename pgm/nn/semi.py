"""The semi-Markov CRF layer. Its sweeps run on the processor, wherever its tensors are."""

from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pgm.engine.numerics import log_mask
from pgm.engine.segments.segment_run import SegmentRun, SegmentScores
from pgm.errors import ImpossibleEvidence, InvalidModel, InvalidQuestion
from pgm.nn import derivatives
from pgm.nn.layer import reduced
from pgm.nn.on_cpu import as_array
from pgm.nn.padding import IGNORE
from pgm.results import Segment, segments_of
from pgm.runtime.ragged import Bools, Floats, Ints, starts_of


class SemiCRF(nn.Module):
    """A CRF over labelled segments of up to `max_length` positions, with `CRF`'s interface.

    `emissions` is T x B x K, and a segment scores the sum over its positions; or it is
    T x B x L x K, with a score for the segment that starts at t and has the length l + 1. With
    `batch_first`, B leads. The layer adds `length_scores`, and transitions between segments. A
    position that `mask` turns off is as if it were not there.
    """

    def __init__(self, num_tags: int, max_length: int, batch_first: bool = False) -> None:
        if num_tags <= 0 or max_length <= 0:
            raise InvalidModel(
                f"num_tags and max_length must be positive, not {num_tags} and {max_length}"
            )
        super().__init__()
        self.num_tags, self.max_length, self.batch_first = num_tags, max_length, batch_first
        self.length_scores = nn.Parameter(torch.empty(max_length, num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draw the three tables of transitions from -0.1 to 0.1. Lengths start at zero."""
        nn.init.zeros_(self.length_scores)
        for parameter in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(parameter, -0.1, 0.1)

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}, max_length={self.max_length}"

    def forward(
        self,
        emissions: Tensor,
        tags: Tensor,
        mask: Tensor | None = None,
        reduction: str = "sum",
        starts: Tensor | None = None,
    ) -> Tensor:
        """The log-likelihood of a tag for each position; negate it for a loss.

        `starts`, shaped as `tags`, is true where a segment starts, as it does where the tag
        changes. Without it, all ways to cut a run of one tag are summed.
        """
        if tags.is_floating_point():
            raise InvalidQuestion(f"tags must be integers, not {tags.dtype}")
        known = self._by_position(tags, emissions, "tags")
        batch = self._batch(emissions, mask, known != IGNORE)
        is_first = (
            None
            if starts is None
            else self._by_position(starts, emissions, "starts")[batch.mask] != 0
        )
        batch.take_tags(known[batch.mask].astype(np.int64), is_first)
        return reduced(-self._totals(batch, emissions), reduction, torch.from_numpy(batch.mask))

    def log_partition(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each row's log Z."""
        totals: Tensor = self._totals(self._batch(emissions, mask), emissions)
        return totals

    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The best tags of each row's positions that are on."""
        return [tags.tolist() for tags, _ in self._best(emissions, mask)]

    def decode_segments(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[Segment]]:
        """The same as segments, whose starts and stops count the positions that are on."""
        return [
            segments_of(tags, is_first.nonzero()[0])
            for tags, is_first in self._best(emissions, mask)
        ]

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each tag's probability at each position, with zeros where masked and no derivative."""
        batch = self._batch(emissions, mask)
        return self._turned(batch.padded(batch.run.uses().unary, emissions))

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _totals(self, batch: "_Batch", emissions: Tensor) -> Tensor:
        def forward(*_: Tensor) -> list[Tensor]:
            totals = torch.from_numpy(batch.totals())
            return [
                totals.to(
                    emissions.device, torch.promote_types(emissions.dtype, torch.float32), copy=True
                ),
                totals,
            ]

        def reverse(*given: Tensor) -> list[Tensor]:
            *scores, weights, _ = given
            of_emissions, *others = batch.gradients(as_array(weights).astype(np.float64))
            rest = (
                torch.from_numpy(own).to(each) for own, each in zip(others, scores[1:], strict=True)
            )
            return [self._turned(batch.padded(of_emissions, emissions)), *rest]

        return derivatives.totals_of_many(forward, reverse, emissions, *self._tables)

    @property
    def _tables(self) -> list[Tensor]:
        return [self.length_scores, self.transitions, self.start_transitions, self.end_transitions]

    def _best(self, emissions: Tensor, mask: Tensor | None) -> list[tuple[Ints, Bools]]:
        batch = self._batch(emissions, mask)
        tags, is_first, totals = batch.run.best_paths()
        if not (is_fine := (totals > -np.inf) & ~batch.is_broken).all():
            raise ImpossibleEvidence(
                f"row {is_fine.argmin()} has no legal path, or a score that is NaN or +inf"
            )
        return [(tags[a:b], is_first[a:b]) for a, b in pairwise(batch.starts.tolist())]

    @torch.compiler.disable  # type: ignore[untyped-decorator]
    def _batch(self, emissions: Tensor, mask: Tensor | None, is_on: Any = True) -> "_Batch":
        shapes = (self.num_tags,), (self.max_length, self.num_tags)
        if tuple(emissions.shape[2:]) not in shapes or not emissions.is_floating_point():
            raise InvalidModel(
                f"emissions must be floats with two axes and then {shapes[0]} or {shapes[1]}, "
                f"not {emissions.dtype} {tuple(emissions.shape)}"
            )
        scores = as_array(self._turned(emissions))
        is_on = is_on & (
            np.ones(scores.shape[:2], bool)
            if mask is None
            else self._by_position(mask, emissions, "mask") != 0
        )
        return _Batch(scores, [as_array(each).astype(np.float64) for each in self._tables], is_on)

    def _by_position(self, tensor: Tensor, emissions: Tensor, what: str) -> Any:
        if tensor.shape != emissions.shape[:2]:
            raise InvalidModel(
                f"{what} has the shape {tuple(tensor.shape)}, "
                f"but the emissions need {tuple(emissions.shape[:2])}"
            )
        return as_array(self._turned(tensor))

    def _turned(self, tensor: Tensor) -> Tensor:
        return tensor if self.batch_first else tensor.transpose(0, 1)


class _Batch:
    """The positions that are on, end to end. Its totals are log Z, less any tags' score."""

    def __init__(self, emissions: Any, tables: list[Floats], mask: Bools) -> None:
        self.mask, self.starts = mask, starts_of(mask.sum(axis=1))
        self._rows = mask.nonzero()[0]
        lengths, steps, start, stop = tables
        own = emissions.reshape(-1, *emissions.shape[2:]) if mask.all() else emissions[mask]
        self._scores = SegmentScores(
            own + lengths if own.ndim == 3 else lengths, steps, start, stop
        )
        if own.ndim == 2:
            self._scores = self._scores._replace(unary=own.astype(np.float64))
        self.is_broken = np.full(len(mask), not all(each.max() < np.inf for each in tables))
        if not own.max(initial=0.0) < np.inf:
            is_bad = ~(own < np.inf)
            if own.ndim == 3:  # a segment that passes its row's end is never read
                is_bad[
                    np.arange(len(own))[:, None] + np.arange(own.shape[1])
                    >= self.starts[self._rows + 1, None]
                ] = False
            self.is_broken[self._rows[is_bad.reshape(len(own), -1).any(axis=1)]] = True
        self.run = self._run(self._scores)
        self._fitting: SegmentRun | None = None
        self._path: tuple[Ints, Ints, Ints] | None = None  # its segments' firsts, backs and tags

    def _run(self, scores: SegmentScores) -> SegmentRun:
        return SegmentRun(scores, self.starts, torch.get_num_threads())

    def take_tags(self, tags: Ints, is_first: Bools | None) -> None:
        length, k = self._scores.segments.shape[-2:]
        if len(tags) and not 0 <= tags.min() <= tags.max() < k:
            raise InvalidQuestion(f"tags must be from 0 to {k - 1}, or {IGNORE}")
        if is_first is None:
            unary = self._scores.unary
            fits = log_mask(tags[:, None] == np.arange(k))
            self._fitting = self._run(
                self._scores._replace(unary=fits if unary is None else fits + unary)
            )
            return
        is_first[1:] |= tags[1:] != tags[:-1]
        is_first[self.starts[self.starts < len(tags)]] = True
        (firsts,) = is_first.nonzero()
        backs = np.append(firsts[1:], len(tags))[: len(firsts)] - firsts - 1
        if backs.max(initial=0) >= length:
            row = self._rows[firsts[backs.argmax()]]
            raise InvalidQuestion(
                f"row {row} has a segment of {backs.max() + 1}, but max_length is {length}"
            )
        self._path = firsts, backs, tags[firsts]

    @cached_property
    def _terms(self) -> list[tuple[int, tuple[Ints, ...], Ints]]:
        """Of the path: each table's number, the entries that it uses, and their rows."""
        assert self._path is not None
        firsts, backs, tags = self._path
        rows = self._rows[firsts]
        opens, closes = firsts == self.starts[rows], firsts + backs + 1 == self.starts[rows + 1]
        terms = [
            (0, (firsts, backs, tags)[-self._scores.segments.ndim :], rows),
            (1, (tags[~closes], tags[~opens]), rows[~opens]),
            (2, (tags[opens],), rows[opens]),
            (3, (tags[closes],), rows[closes]),
        ]
        if self._scores.unary is not None:
            terms.append((4, (np.arange(len(self._rows)), tags.repeat(backs + 1)), self._rows))
        return terms

    def totals(self) -> Floats:
        totals: Any = self.run.totals
        with np.errstate(invalid="ignore"):
            if self._fitting is not None:
                totals = np.maximum(totals - self._fitting.totals, 0.0)
            elif self._path is not None:
                tables: Any = self._scores
                own = sum(
                    np.bincount(rows, tables[table][entries], len(totals))
                    for table, entries, rows in self._terms
                )
                totals = np.maximum(totals - own, 0.0)
        return np.where(self.is_broken, np.nan, totals)

    def gradients(self, weights: Floats) -> list[Floats]:
        """In the emissions, and then in the layer's tables."""
        uses: Any = self.run.uses(weights)
        if self._fitting is not None:
            for ours, fitting in zip(uses, self._fitting.uses(weights), strict=True):
                ours -= fitting
        for table, entries, rows in self._terms if self._path is not None else ():
            np.subtract.at(uses[table], entries, weights[rows])
        segments, *tables, unary, _ = uses
        gradients = (
            [unary, segments] if segments.ndim == 2 else [segments, np.einsum("tlk->lk", segments)]
        )
        gradients[0][self.is_broken[self._rows]] = np.nan
        return [*gradients, *tables]

    def padded(self, by_position: Any, like: Tensor) -> Tensor:
        array = np.zeros(
            (*self.mask.shape, *by_position.shape[1:]),
            np.float64 if like.dtype == torch.float64 else np.float32,
        )
        array[self.mask] = by_position
        return torch.from_numpy(array).to(like)
