"""An HMM through time without observations: as a DGM, and as a walk that stops by itself."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pgm.chains.chain import chain_of
from pgm.chains.emissions.observed import Observed
from pgm.chains.scores import Scores
from pgm.chains.tracker import unary_reader
from pgm.engine.choosing import drawn_side_by_side
from pgm.engine.semirings import PLAIN_SUM
from pgm.errors import InvalidQuestion, TooLarge
from pgm.factors.factor import adopt
from pgm.factors.variable import Variable
from pgm.models.dgm import DGM
from pgm.runtime.ragged import Ints, ints

if TYPE_CHECKING:
    from pgm.chains.hmm import HMM

END = "<end>"
LONGEST_SAMPLE = 10_000_000  # of an HMM that chooses its own length


def walk_until_stopped(hmm: "HMM", random: np.random.Generator) -> Ints:
    if hmm.stop is None:
        raise InvalidQuestion(
            "an HMM without stop probabilities never ends, so a sample needs a length"
        )
    k, moves, pieces = hmm.hidden.size, hmm.moves.with_end_state(), list[Ints]()
    first, labels = np.append(hmm.start, 0.0), Variable("state", k + 1)
    while (n_drawn := sum(map(len, pieces))) < LONGEST_SAMPLE:
        length = min(n_drawn + 32, 2**20 // k + 1)
        with np.errstate(divide="ignore"):
            opening = {1: np.log(first)}
        scores = Scores(
            k + 1, 1, ints([0, length]), np.zeros((length, k + 1)), None, moves.logs, opening, {}
        )
        (path,) = chain_of(scores, labels, False, **hmm.settings).sample(1, random)
        pieces.append(states := path[path < k])
        if hmm.durations is not None:
            extra = drawn_side_by_side(hmm.durations[states], PLAIN_SUM, random.random(len(states)))
            pieces[-1] = states.repeat(extra + 1)
        if path[-1] == k:
            return np.concatenate(pieces)
        is_next = moves.edges.sources == path[-1]
        first = np.bincount(moves.edges.targets[is_next], moves.probabilities[is_next], k + 1)
    raise TooLarge(
        f"the HMM had not stopped after the limit of {LONGEST_SAMPLE:,} steps; give a length"
    )


def _ends_of(hmm: "HMM") -> list[str]:
    if hmm.durations is not None:
        raise InvalidQuestion("an HMM with durations is no DGM over its states; ask its chain(x)")
    return [END] * (hmm.stop is not None)


def as_dgm(hmm: "HMM", length: int) -> DGM:
    net, ends = DGM(), _ends_of(hmm)
    first, moves = (
        np.pad(hmm.start, (0, len(ends))),
        hmm.moves.with_end_state() if ends else hmm.moves,
    )
    for t in range(length + len(ends)):
        parents = [("state", t - 1)] if t else []
        net.add(("state", t), [*hmm.states, *ends], moves.in_full if t else first, parents)
    if hmm.symbols:
        table = np.pad(hmm.emissions, (0, len(ends)))
        table[len(hmm.states) :, -1] = 1.0
        for t in range(length):
            net.add(("symbol", t), [*hmm.symbols, *ends], table, parents=[("state", t)])
    return net


def as_evidence(hmm: "HMM", observed: Observed) -> dict[str, Any]:
    length, ends, codes = len(observed), _ends_of(hmm), observed.numbers
    given, likelihood = {("state", length): END} if ends and length else {}, {}
    for t, row in enumerate(unary_reader(hmm, observed)(0, length)):
        if hmm.symbols and codes is not None and codes[t] < len(hmm.symbols):
            given["symbol", t] = hmm.symbols[codes[t]]
        else:
            state = Variable(("state", t), [*hmm.states, *ends])
            likelihood[state.name] = adopt((state,), np.append(row, [-np.inf] * len(ends)), True)
    return {"given": given, "likelihood": likelihood}
