"""Weighted mini-bucket elimination (Liu and Ihler, 2011), on logs.

With shares w that sum to one, Hölder's inequality lets each part of a bucket eliminate the variable
alone:

    sum of the product of the parts  <=  product over the parts of (sum of part ** (1 / w)) ** w

and a maximum is the limit of no temperature. Shifts that sum to zero over a bucket change no
product. So any shares and shifts give an upper bound, and passes back and forth tighten it by
making the parts agree.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pgm.engine.inputs import strides_of
from pgm.engine.numerics import LEAST_BELIEF, LOG_NEGLIGIBLE, LOG_UNDERFLOW
from pgm.runtime.jit import helper, kernel
from pgm.runtime.lanes import part as view
from pgm.runtime.progress import Progress
from pgm.runtime.ragged import Bools, Floats, Ints, Ragged, offsets_in, row, starts_of
from pgm.wide.splitting import Parts, Split

_LEAST_SHARE = 1e-3  # of an even one


class _Buckets(NamedTuple):
    values: Floats  # the inputs, and then the messages
    offsets: Ints  # of each table in those
    # From the first message on: the log marginal of its variables in the part that took it.
    above: Floats
    joints: Floats
    joint_starts: Ints
    state_starts: Ints  # of each part's eliminated variable, in the next three
    shifts: Floats
    log_beliefs: Floats
    marginals: Floats
    shares: Floats
    is_summed: Bools
    entropies: Floats  # of each part's variable, given its others
    places: Ints  # scratch


class Bounding:
    """`values` holds the input tables at `offsets`.

    `is_summed` is by variable; the others are maximised.
    """

    def __init__(self, split: Split, values: Floats, offsets: Ints, is_summed: Bools) -> None:
        self.parts, self._work = split.parts, split.work
        parts, entries = split.parts, split.entries.astype(np.int64)
        self._variables = variables = parts.scopes.items[parts.scopes.starts[:-1]]
        messages = starts_of(entries // parts.sizes[variables])
        states = starts_of(parts.sizes[variables])
        self._counts, self._is_reversed = np.diff(parts.buckets), False
        self._state = _Buckets(
            values=np.concatenate([values, np.zeros(messages[-1])]),
            offsets=np.concatenate([offsets, len(values) + messages]),
            above=np.zeros(messages[-1]),
            joints=np.empty(entries.sum()),
            joint_starts=starts_of(entries),
            state_starts=states,
            shifts=np.zeros(states[-1]),
            log_beliefs=np.zeros(states[-1]),
            marginals=np.zeros(states[-1]),
            shares=(1.0 / self._counts).repeat(self._counts),
            is_summed=is_summed[variables],
            entropies=np.zeros(len(entries)),
            places=np.empty(entries.max(initial=0), np.int64),
        )

    def bounds(self, n_passes: int) -> Iterator[float]:
        """A bound for each pass. They mostly fall."""
        state, last, step = self._state, math.inf, 1.0
        with Progress(6 * self._work * n_passes) as progress:
            for number in range(n_passes):
                if number:
                    self._reverse()
                    self._reweigh(step)
                _forward.compiled_if_slower_than(6e-7 * self._work)(
                    self.parts, state, step / 2 if number else 1.0
                )
                bound = float(state.values[state.offsets[self.parts.constants]].sum())
                step, last = step / 2 if bound > last else step, bound
                self._is_reversed = False
                progress.advance(6 * self._work)
                yield bound

    def _reverse(self) -> None:
        if not self._is_reversed:
            _reverse.compiled_if_slower_than(6e-7 * self._work)(self.parts, self._state)
            self._is_reversed = True

    def _reweigh(self, step: float) -> None:
        """The bound's gradient in a share is its part's entropy."""
        shares, entropies, counts = self._state.shares, self._state.entropies, self._counts

        def totals(values: Floats) -> Floats:
            return np.add.reduceat(values, self.parts.buckets[:-1]).repeat(counts)

        shares *= np.exp(-2 * step * (entropies - totals(shares * entropies)))
        np.maximum(shares, _LEAST_SHARE / counts.repeat(counts), out=shares)
        shares /= totals(shares)

    def marginals(self) -> Floats:
        """For each state of every variable, the mean of its parts' marginals in the latest pass."""
        self._reverse()
        state, starts = self._state, starts_of(self.parts.sizes)
        sizes = np.diff(state.state_starts)
        places = starts[self._variables].repeat(sizes) + offsets_in(state.state_starts)
        return np.bincount(places, state.marginals * state.shares.repeat(sizes), starts[-1]).astype(
            float
        )

    def table_marginals(self, firsts: Ints, length: int) -> Floats:
        """Each input's, from the part that took it. `firsts` says where each goes, or is -1."""
        self._reverse()
        marginals, constants = np.zeros(length), self.parts.constants
        certain = firsts[constants[constants < len(firsts)]]
        marginals[certain[certain >= 0]] = 1.0
        gather = _sum_onto_inputs.compiled_if_slower_than(3e-7 * self._work)
        gather(self.parts, self._state, firsts, marginals)
        return marginals

    def conditionals(self) -> tuple[Floats, Ints, Ints]:
        """After a pass, each part less its message: the logs, their starts, and each axis's stride.

        The eliminated variable, which is a part's first, is the fastest here.
        """
        scopes, sizes = self.parts.scopes, self.parts.sizes
        strides = strides_of(Ragged(scopes.starts, sizes[scopes.items]))
        strides *= sizes[self._variables].repeat(scopes.lengths())
        strides[scopes.starts[:-1]] = 1
        logs = np.empty(len(self._state.joints))
        _less_messages.compiled_if_slower_than(3e-7 * len(logs))(self._state, logs)
        return logs, self._state.joint_starts[:-1], strides

    def decoded(self) -> Ints:
        """Each variable's best state, from the last eliminated to the first."""
        states = np.zeros(len(self.parts.sizes), np.int64)
        _decode.compiled_if_slower_than(2e-5 * len(self._state.shifts))(
            self.parts, self._state, states
        )
        return states


@helper(inline=True)
def _joint(state: _Buckets, part: int) -> Floats:
    return view(
        state.joints,
        state.joint_starts[part],
        state.joint_starts[part + 1] - state.joint_starts[part],
    )


@helper(inline=True)
def _by_state(state: _Buckets, values: Floats, part: int) -> Floats:
    return view(
        values, state.state_starts[part], state.state_starts[part + 1] - state.state_starts[part]
    )


@helper(inline=True)
def _message(state: _Buckets, part: int) -> tuple[Floats, Floats]:
    """The part's message, and what came back for it."""
    first = len(state.offsets) - len(state.joint_starts)
    start = state.offsets[first + part]
    length = state.offsets[first + part + 1] - state.offsets[first + part]
    return view(state.values, start, length), view(
        state.above, start - state.offsets[first], length
    )


@helper()
def _locate(parts: Parts, part: int, table: int, places: Ints) -> None:
    """For each entry of a part, the matching one of a table that it holds."""
    places[0], length = 0, 1
    for axis in range(parts.scopes.starts[part + 1] - 1, parts.scopes.starts[part] - 1, -1):
        variable, stride = parts.scopes.items[axis], 0
        for item in range(parts.table_scopes.starts[table], parts.table_scopes.starts[table + 1]):
            if parts.table_scopes.items[item] == variable:
                stride = parts.strides[item]
        for state in range(1, parts.sizes[variable]):
            block = view(places, state * length, length)
            for entry in range(length):
                block[entry] = places[entry] + state * stride
        length *= parts.sizes[variable]


@kernel(1.2)
def _forward(parts: Parts, state: _Buckets, step: float) -> None:
    for bucket in range(len(parts.buckets) - 1):
        first, last = parts.buckets[bucket], parts.buckets[bucket + 1]
        for part in range(first, last):
            joint = _joint(state, part)
            joint[:] = 0.0
            for table in row(parts.members, part):
                _locate(parts, part, table, state.places)
                entries = state.values[state.offsets[table] :]
                for entry in range(len(joint)):
                    joint[entry] += entries[np.uint64(state.places[entry])]
        if last - first > 1:
            for part in range(first, last):
                _find_log_beliefs(state, part)
            _shift_towards_agreement(state, first, last, step)
        for part in range(first, last):
            joint, message = _joint(state, part), _message(state, part)[0]
            shifts = _by_state(state, state.shifts, part)
            for each in range(len(shifts)):
                block = view(joint, each * len(message), len(message))
                for entry in range(len(block)):
                    block[entry] += shifts[each]
            for entry in range(len(message)):
                message[entry] = _power_sum(
                    joint, entry, len(message), state.shares[part] * state.is_summed[part]
                )


@helper(inline=True)
def _power_sum(logs: Floats, start: int, stride: int, power: float) -> float:
    top, total = -math.inf, 0.0
    for entry in range(start, len(logs), stride):
        top = max(top, logs[np.uint64(entry)])
    if power == 0.0 or top == -math.inf:
        return top
    for entry in range(start, len(logs), stride):
        total += _exp((logs[np.uint64(entry)] - top) / power, LOG_NEGLIGIBLE)
    return top + power * math.log(total)


@helper(inline=True)
def _exp(log: float, negligible: float) -> float:
    return 1.0 if log == 0.0 else math.exp(log) if log > negligible else 0.0


@helper()
def _find_log_beliefs(state: _Buckets, part: int) -> None:
    """What a part believes of its variable, to the power of its share:

    log_belief(x) = shift(x) + power sum over the rest of (joint + share * above - message)
    """
    joint, (message, above), share = _joint(state, part), _message(state, part), state.shares[part]
    log_beliefs = _by_state(state, state.log_beliefs, part)
    shifts = _by_state(state, state.shifts, part)
    for entry in range(len(above)):
        is_possible = message[entry] > -math.inf
        above[entry] = share * above[entry] - message[entry] if is_possible else -math.inf
    for each in range(len(log_beliefs)):
        block = view(joint, each * len(message), len(message))
        for entry in range(len(block)):
            message[entry] = block[entry] + above[entry]
        log_beliefs[each] = _power_sum(message, 0, 1, share * state.is_summed[part]) + shifts[each]


@helper()
def _shift_towards_agreement(state: _Buckets, first: int, last: int, step: float) -> None:
    """shift(x) += step * (share * the sum of the parts' log_belief(x) - its own log_belief(x))"""
    for each in range(state.state_starts[first + 1] - state.state_starts[first]):
        total = 0.0
        for part in range(first, last):
            total += state.log_beliefs[state.state_starts[part] + each]
        for part in range(first, last):
            place = state.state_starts[part] + each
            excess = state.shares[part] * total - state.log_beliefs[place]
            state.shifts[place] += step * excess if total > -math.inf else total


@kernel(0.9)
def _reverse(parts: Parts, state: _Buckets) -> None:
    """Turn each part into its belief, and send that on to the parts whose messages it took."""
    n_inputs = len(state.offsets) - len(state.joint_starts)
    for table in parts.constants:
        if table >= n_inputs:
            _message(state, table - n_inputs)[1][0] = 0.0
    for part in range(len(state.shares) - 1, -1, -1):
        _to_belief(state, part)
        belief, is_summed = _joint(state, part), state.is_summed[part]
        for table in row(parts.members, part):
            if table < n_inputs:
                continue
            above = _message(state, table - n_inputs)[1]
            if is_summed != state.is_summed[table - n_inputs]:
                # A maximum has no marginal for a sum below it.
                above[:] = -math.log(len(above))
                continue
            _locate(parts, part, table, state.places)
            above[:] = 0.0 if is_summed else -math.inf
            for entry in range(len(belief)):
                place = np.uint64(state.places[entry])
                above[place] = (
                    above[place] + belief[entry] if is_summed else max(above[place], belief[entry])
                )
            for entry in range(len(above) if is_summed else 0):
                above[entry] = math.log(above[entry]) if above[entry] else -math.inf


@helper()
def _to_belief(state: _Buckets, part: int) -> None:
    """Probabilities where the variable is summed.

    Where it is maximised, their limit: logs times the temperature.
    """
    joint, (message, above), share = _joint(state, part), _message(state, part), state.shares[part]
    marginals, entropy = _by_state(state, state.marginals, part), 0.0
    for each in range(len(marginals)):
        block, total = view(joint, each * len(message), len(message)), 0.0
        for entry in range(len(block)):
            given_rest = (
                (block[entry] - message[entry]) / share if block[entry] > -math.inf else -math.inf
            )
            block[entry] = given_rest + above[entry]
            if state.is_summed[part]:
                is_possible = block[entry] > -math.inf
                block[entry] = (
                    max(_exp(block[entry], LOG_UNDERFLOW), LEAST_BELIEF) if is_possible else 0.0
                )
                entropy -= block[entry] * given_rest if is_possible else 0.0
                total += block[entry]
        marginals[each] = total
    state.entropies[part] = entropy


@kernel(0.3)
def _sum_onto_inputs(parts: Parts, state: _Buckets, firsts: Ints, marginals: Floats) -> None:
    for part in range(len(state.shares)):
        belief = _joint(state, part)
        for table in row(parts.members, part):
            if table < len(firsts) and firsts[table] >= 0:
                _locate(parts, part, table, state.places)
                for entry in range(len(belief)):
                    marginals[firsts[table] + state.places[entry]] += belief[entry]


@kernel(0.2)
def _less_messages(state: _Buckets, logs: Floats) -> None:
    for part in range(len(state.shares)):
        joint, message = _joint(state, part), _message(state, part)[0]
        own, size = view(logs, state.joint_starts[part], len(joint)), len(joint) // len(message)
        for entry in range(len(message)):
            shift = message[entry] if message[entry] > -math.inf else 0.0
            for each in range(size):
                own[entry * size + each] = joint[each * len(message) + entry] - shift


@kernel(0.4)
def _decode(parts: Parts, state: _Buckets, states: Ints) -> None:
    for bucket in range(len(parts.buckets) - 2, -1, -1):
        first, last = parts.buckets[bucket], parts.buckets[bucket + 1]
        variable = parts.scopes.items[parts.scopes.starts[first]]
        scores = _by_state(state, state.log_beliefs, first)
        scores[:] = 0.0
        for part in range(first, last):
            joint, entry = _joint(state, part), 0
            for other in row(parts.scopes, part)[1:]:
                entry = entry * parts.sizes[other] + states[other]
            for each in range(len(scores)):
                scores[each] += joint[each * (len(joint) // len(scores)) + entry]
        for each in range(len(scores)):
            if scores[each] > scores[states[variable]]:
                states[variable] = each
