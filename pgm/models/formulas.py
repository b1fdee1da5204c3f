"""Formulas in the conditional probabilities of observable variables."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

from pgm.factors.variable import Name


@dataclass(frozen=True)
class Conditional:
    head: Name
    given: tuple[Name, ...]

    @cached_property
    def free(self) -> frozenset[Name]:
        return frozenset([self.head, *self.given])


@dataclass(frozen=True)
class Sum:
    over: tuple[Name, ...]
    terms: "Product"

    @cached_property
    def free(self) -> frozenset[Name]:
        return free_in(self.terms).difference(self.over)


@dataclass(frozen=True)
class Ratio:
    """A distribution of `head`: the terms, over their sum in it."""

    head: Name
    terms: "Product"

    @cached_property
    def free(self) -> frozenset[Name]:
        return free_in(self.terms)


Term: TypeAlias = Conditional | Sum | Ratio
Product: TypeAlias = tuple[Term, ...]


def free_in(terms: Iterable[Term]) -> frozenset[Name]:
    return frozenset().union(*(each.free for each in terms))


def summed(over: Iterable[Name], terms: Product) -> Product:
    """A distribution whose head is in no other term sums to one. What does not vary moves out."""
    bound, left = dict.fromkeys(over), []
    n_uses = Counter(name for term in terms for name in term.free)
    for term in reversed(terms):
        if not isinstance(term, Sum) and term.head in bound and n_uses[term.head] == 1:
            n_uses.subtract(term.free)
            del bound[term.head]
        else:
            left.append(term)
    left.reverse()
    inside = tuple(each for each in left if not bound.keys().isdisjoint(each.free))
    outside = tuple(each for each in left if bound.keys().isdisjoint(each.free))
    names = tuple(name for name in bound if n_uses[name])
    return (*outside, Sum(names, inside)) if inside else outside


def conditional_of(head: Name, terms: Product) -> Term:
    """The terms that lack the head cancel."""
    own = tuple(each for each in terms if head in each.free)
    is_already = len(own) == 1 and not isinstance(own[0], Sum) and own[0].head == head
    return own[0] if is_already else Ratio(head, own)


def written(
    terms: Product, taken: Collection[Name], marks: Mapping[Name, str] | None = None
) -> str:
    """A variable that is summed over, where its name is `taken`, gets a prime."""
    marks = marks or {}

    def spelt(names: Iterable[Name], own: Mapping[Name, str]) -> str:
        return ", ".join(f"{name}{own.get(name, '')}" for name in names)

    def of_sum(over: tuple[Name, ...], inner: Product) -> str:
        own = {**marks, **{name: f"{marks.get(name, '')}'" for name in over if name in taken}}
        return f"sum over {spelt(over, own)} of {written(inner, {*taken, *over}, own)}"

    parts = []
    for term in terms:
        if isinstance(term, Conditional):
            given = f" | {spelt(term.given, marks)}" if term.given else ""
            parts.append(f"P({spelt([term.head], marks)}{given})")
        elif isinstance(term, Sum):
            text = of_sum(term.over, term.terms)
            parts.append(text if term is terms[-1] else f"[{text}]")
        else:
            below = summed([term.head], term.terms)
            if len(term.terms) == 1 and isinstance(only := term.terms[0], Sum):
                below = summed([*only.over, term.head], only.terms)
            top, bottom = (written(each, taken, marks) for each in (term.terms, below))
            parts.append(f"[{top}] / [{bottom}]" if len(terms) == 1 else f"([{top}] / [{bottom}])")
    return " ".join(parts) or "1"
