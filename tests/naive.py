"""Every answer by enumeration, in decimal arithmetic whose range nothing here can leave.

This file uses nothing from pgm. A model is a dict of states, and a list of (names, table) pairs
whose tables are dicts from tuples of states to numbers.
"""

import math
import re
from collections import defaultdict
from decimal import Decimal
from itertools import pairwise, product


def log(weight):
    return float(Decimal(weight).ln()) if weight else -math.inf


class Joint:
    def __init__(self, states, tables, given=None, likelihood=None):
        self.states, self.names = states, list(states)
        self.weights = {}
        for row in product(*states.values()):
            at = dict(zip(states, row, strict=True))
            weight = Decimal(all(at[name] == state for name, state in (given or {}).items()))
            for names, table in tables:
                weight *= Decimal(table[tuple(at[name] for name in names)])
            for name, weights in (likelihood or {}).items():
                weight *= Decimal(weights[states[name].index(at[name])])
            self.weights[row] = weight
        self.total = sum(self.weights.values())

    def over(self, names, combine=sum):
        """A weight for each tuple of these variables' states, the last one fastest."""
        groups = defaultdict(list)
        for row, weight in self.weights.items():
            groups[tuple(row[self.names.index(name)] for name in names)].append(weight)
        return {
            key: combine(groups[key]) for key in product(*(self.states[name] for name in names))
        }

    def log_posterior(self, names):
        return [log(weight / self.total) for weight in self.over(names).values()]


def induced_width(scopes, order):
    scopes, width = [set(scope) for scope in scopes], 0
    for name in order:
        joined = set().union(*(scope for scope in scopes if name in scope)) - {name}
        scopes = [scope for scope in scopes if name not in scope] + [joined]
        width = max(width, len(joined))
    return width


def is_open(edges, is_directed, path, given):
    """Whether a path is open, straight from the definition."""

    def at_or_below(name):
        return {name}.union(*(at_or_below(child) for parent, child in edges if parent == name))

    if len(set(path)) < len(path) or not all(
        (a, b) in edges or (b, a) in edges for a, b in pairwise(path)
    ):
        return False
    return all(
        at_or_below(name) & set(given)
        if is_directed and {(a, name), (b, name)} <= set(edges)
        else name not in given
        for a, name, b in zip(path, path[1:], path[2:], strict=False)
    )


def all_paths(edges, starts, goals):
    def extend(path):
        if path[-1] in goals:
            yield path
            return
        for a, b in [*edges, *(edge[::-1] for edge in edges)]:
            if a == path[-1] and b not in path and b not in starts:
                yield from extend([*path, b])

    return [path for start in starts for path in extend([start])]


def template_features(template, sentence):
    """Each token's expanded lines, built as strings."""
    lines = [
        re.split(r"%x\[(.+?),(.+?)\]", line)
        for line in template.split("\n")
        if line[:1] in ("U", "B") and line != "B"
    ]
    lines = [
        ("%s".join(each[::3]), list(zip(map(int, each[1::3]), map(int, each[2::3]), strict=True)))
        for each in lines
    ]
    n = len(sentence)

    def cell(at, column):
        return sentence[at][column] if 0 <= at < n else f"_B{at}" if at < 0 else f"_B+{at - n + 1}"

    return [
        [
            text % tuple([cell(t + offset, column) for offset, column in cells])
            for text, cells in lines
        ]
        for t in range(n)
    ]
