"""The CRF layer."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from pgm.chains import constraints as rules
from pgm.chains.chain import Chain, chain_of
from pgm.chains.entities import OUTSIDE, checked_tags, entities_in
from pgm.errors import ImpossibleEvidence, InvalidModel, InvalidQuestion
from pgm.factors.variable import State, Variable
from pgm.nn import functional, on_tensors
from pgm.nn.exporting import is_exporting
from pgm.nn.on_cpu import Packed, as_array
from pgm.nn.padding import IGNORE


class Path(NamedTuple):
    tags: list[int]
    log_score: float
    log_probability: float


class Entity(NamedTuple):
    """It spans the positions of its row from `start` up to `stop`, masked ones counted."""

    kind: str
    start: int
    stop: int
    probability: float


class CRF(nn.Module):
    """A linear-chain CRF over an encoder's scores, with pytorch-crf's interface.

    Tensors are T x B x ..., or with `batch_first` B x T x .... Any mask will do. `constraints` is
    "IOB2" or "BIOES", read from the names in `labels`; or the allowed pairs; or a K x K mask.
    """

    _forbidden: list[Tensor]

    def __init__(
        self,
        num_tags: int,
        batch_first: bool = False,
        *,
        labels: Iterable[State] | None = None,
        constraints: Any = None,
    ) -> None:
        if num_tags <= 0:
            raise InvalidModel(f"invalid number of tags: {num_tags}")
        super().__init__()
        self.num_tags, self.batch_first = num_tags, batch_first
        self._labels = Variable("label", num_tags if labels is None else labels)
        if self._labels.size != num_tags:
            raise InvalidModel(f"there are {self._labels.size} labels for {num_tags} tags")
        self.start_transitions = nn.Parameter(torch.empty(num_tags))
        self.end_transitions = nn.Parameter(torch.empty(num_tags))
        self.transitions = nn.Parameter(torch.empty(num_tags, num_tags))
        self._legal = rules.read(
            self._labels, constraints.tolist() if isinstance(constraints, Tensor) else constraints
        )
        self.reset_parameters()
        self._place_constraints()

    def reset_parameters(self) -> None:
        """Draw the three tables uniformly from -0.1 to 0.1."""
        for parameter in (self.start_transitions, self.end_transitions, self.transitions):
            nn.init.uniform_(parameter, -0.1, 0.1)

    def _place_constraints(self) -> None:
        """They are no buffers: a checkpoint must not hold them, and the meta device loses them."""
        masks = (self._legal.pairs, self._legal.first, self._legal.last)
        with torch.inference_mode(False):
            # Or masks that were placed during an evaluation could not be trained with.
            self._forbidden = [
                torch.tensor(False if each is None else ~each, device=self.transitions.device)
                for each in masks
            ]

    def extra_repr(self) -> str:
        return f"num_tags={self.num_tags}"

    def forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None = None, reduction: str = "sum"
    ) -> Tensor:
        """The log-likelihood of the tags; negate it for a loss. A tag of -100 masks its position.

        For partly known labels, `tags` is a Boolean tensor, shaped as `emissions`, of those
        allowed. `reduction` is "none", "sum", "mean" over rows, or "token_mean".
        """
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            return self._scripted_forward(emissions, tags, mask, reduction)
        else:  # which TorchScript does not read
            return self._forward(emissions, tags, mask, reduction)

    def _forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None, reduction: str
    ) -> Tensor:
        emissions, transitions, mask, start, end = self._arguments(emissions, mask)
        tags = self._turned(tags)
        each = functional.log_likelihood(emissions, transitions, tags, mask, start, end)
        if (
            self._legal.pairs is not None
            and each.is_cpu
            and not (torch.compiler.is_compiling() or is_exporting())
            and each.isneginf().any()
        ):
            raise InvalidQuestion(
                f"the tags of row {int(each.isneginf().nonzero()[0])} break the constraints"
            )
        if reduction != "token_mean":
            return reduced(each, reduction, each)
        is_on = tags.long() != IGNORE if tags.dim() == 2 else tags.new_ones(tags.shape[:2])
        return reduced(each, reduction, is_on if mask is None else is_on & mask.bool())

    def _scripted_forward(
        self, emissions: Tensor, tags: Tensor, mask: Tensor | None, reduction: str
    ) -> Tensor:
        scores, transitions, start, end, is_on = self._scripted_arguments(emissions, mask)
        if tags.dim() != 2:
            raise ValueError("in TorchScript, each position has one tag")
        tags = self._turned(tags).long()
        is_on = is_on & (tags != -100)
        scores = scores.masked_fill(~is_on.unsqueeze(2), 0.0)
        totals = on_tensors.log_partition(scores, transitions, start, end, is_on)
        return reduced(
            -on_tensors.less_path(totals, scores, transitions, start, end, is_on, tags),
            reduction,
            is_on,
        )

    def _scripted_arguments(
        self, emissions: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
        if emissions.dim() != 3 or emissions.size(2) != self.num_tags:
            raise ValueError(f"emissions needs three axes, the last of {self.num_tags}")
        transitions, start, end = self._tables()
        is_on = (
            torch.ones_like(emissions[:, :, 0], dtype=torch.bool)
            if mask is None
            else mask.to(torch.bool)
        )
        return self._turned(emissions), transitions, start, end, self._turned(is_on)

    @torch.jit.export
    def decode(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[int]]:
        """The Viterbi tags of each row's positions that are on."""
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            scores, transitions, start, end, is_on = self._scripted_arguments(emissions, mask)
            tags = on_tensors.best_tags(scores, transitions, start, end, is_on)
            if bool((is_on & (tags < 0)).any()):
                raise ValueError("a row has no legal path, or a score that is NaN or +inf")
            return [
                torch.jit.annotate(list[int], tags[row][is_on[row]].tolist())  # type: ignore[no-untyped-call]
                for row in range(len(tags))
            ]
        else:
            return self._decode(emissions, mask)

    def _decode(self, emissions: Tensor, mask: Tensor | None) -> list[list[int]]:
        if is_exporting():
            raise InvalidQuestion("lists cannot be exported; call decode_tensor in place of decode")
        tags = as_array(self._turned(self.decode_tensor(emissions, mask)))
        rows = (
            tags
            if mask is None
            else [
                row[on] for row, on in zip(tags, as_array(self._turned(mask).bool()), strict=True)
            ]
        )
        paths: list[list[int]] = [row.tolist() for row in rows]
        for row, path in enumerate(paths):
            if path and path[0] == IGNORE:
                raise ImpossibleEvidence(
                    f"row {row} has no legal path, or a score that is NaN or +inf"
                )
        return paths

    @torch.jit.export
    def decode_tensor(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """The Viterbi tags on the emissions' device, with -100 where the mask is off."""
        if torch.jit.is_scripting():  # type: ignore[attr-defined]
            scores, transitions, start, end, is_on = self._scripted_arguments(emissions, mask)
            return self._turned(on_tensors.best_tags(scores, transitions, start, end, is_on))
        else:
            return self._turned(functional.decode(*self._arguments(emissions, mask)))

    def marginals(self, emissions: Tensor, mask: Tensor | None = None) -> Tensor:
        """Each tag's probability, shaped as `emissions`, with zeros where masked."""
        return self._turned(functional.marginals(*self._arguments(emissions, mask)))

    def chain(self, emissions: Tensor, mask: Tensor | None = None) -> Chain:
        """A `pgm.Chain` of a copy of these scores, with the unmasked positions end to end."""
        return self._chain(emissions, mask, self._labels)[0]

    def top_k(self, k: int, emissions: Tensor, mask: Tensor | None = None) -> list[list[Path]]:
        """Each row's k best paths, best first, or all that it has."""
        found = self._chain(emissions, mask, Variable("tag", self.num_tags))[0].top_k(k)
        return [
            [Path(each.assignment.tolist(), each.log_score, each.log_probability) for each in row]
            for row in found
        ]

    def entities(self, emissions: Tensor, mask: Tensor | None = None) -> list[list[Entity]]:
        """The entities of each row's Viterbi path, each with its probability as a whole."""
        chain, packed = self._chain(emissions, mask, self._labels)
        path = chain.argmax().assignment.tolist()
        places = packed.mask.nonzero()[1].tolist()
        tags = checked_tags(self._labels.states)
        return [
            [
                Entity(
                    kind,
                    places[first + a],
                    places[first + b - 1] + 1,
                    chain.entity_probability(first + a, first + b, kind),
                )
                for kind, a, b in entities_in(
                    [tags.get(label, OUTSIDE) for label in path[first:last]]
                )
            ]
            for first, last in pairwise(packed.scores.starts.tolist())
        ]

    def _chain(
        self, emissions: Tensor, mask: Tensor | None, labels: Variable
    ) -> tuple[Chain, Packed]:
        scores = (
            each if each is None else each.detach().clone()
            for each in self._arguments(emissions, mask)
        )
        packed = Packed(functional.checked(*scores))  # type: ignore[arg-type]
        if packed.is_broken.any():
            raise InvalidModel(f"row {packed.is_broken.argmax()} has a score that is NaN or +inf")
        legal = None if self._legal.pairs is None else self._legal
        return chain_of(packed.scores, labels, True, None, packed.n_jobs, legal), packed

    def _arguments(
        self, emissions: Tensor, mask: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor | None, Tensor, Tensor]:
        if emissions.dim() != 3 or emissions.shape[2] != self.num_tags:
            raise InvalidModel(
                f"emissions needs three axes, the last of {self.num_tags}, "
                f"not {tuple(emissions.shape)}"
            )
        tables: tuple[Tensor, ...] = self.transitions, self.start_transitions, self.end_transitions
        if self._legal.pairs is not None:
            if self._forbidden[0].device != self.transitions.device:
                self._place_constraints()
            tables = self._tables()
        transitions, start, end = tables
        mask = None if mask is None else self._turned(mask)
        return self._turned(emissions), transitions, mask, start, end

    def _tables(self) -> tuple[Tensor, Tensor, Tensor]:
        pairs, first, last = [each.to(self.transitions.device) for each in self._forbidden]
        return (
            self.transitions.masked_fill(pairs, float("-inf")),
            self.start_transitions.masked_fill(first, float("-inf")),
            self.end_transitions.masked_fill(last, float("-inf")),
        )

    def _turned(self, tensor: Tensor) -> Tensor:
        return tensor if self.batch_first or tensor.dim() < 2 else tensor.transpose(0, 1)


def reduced(each: Tensor, reduction: str, is_on: Tensor) -> Tensor:
    if reduction not in ["none", "sum", "mean", "token_mean"]:
        raise InvalidQuestion(
            f"invalid reduction: {reduction}; there are none, sum, mean and token_mean"
        )
    if reduction == "token_mean":
        return each.sum() / is_on.sum().clamp(min=1)
    return each if reduction == "none" else each.sum() if reduction == "sum" else each.mean()
