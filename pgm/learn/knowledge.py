"""What a fit takes from the model's own tables: fixed ones, tied ones, and all as a prior."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.variable import Variable, repeated

K = TypeVar("K")


class Knowledge(NamedTuple):
    fixed: Any = None
    tied: Any = None
    prior_weight: float = 0.0

    def resolved(self, key_of: Callable[[Any], K]) -> tuple[list[K], list[list[K]]]:
        """The fixed tables and the groups of tied ones, each by its key."""
        fixed = list(dict.fromkeys(map(key_of, _several(self.fixed))))
        groups = _several(self.tied)
        if not all(isinstance(each, Iterable) and not isinstance(each, str) for each in groups):
            raise InvalidQuestion(f"tied is a list of lists of tables, not {self.tied!r:.80}")
        tied = [list(map(key_of, each)) for each in groups]
        listed = [*fixed, *(key for group in tied for key in group)]
        if len(set(listed)) < len(listed):
            raise InvalidQuestion(f"the table {repeated(listed)!r} is fixed or tied more than once")
        return fixed, [group for group in tied if group]


def _several(items: Any) -> list[Any]:
    if items is None:
        return []
    return list(items) if isinstance(items, Iterable) and not isinstance(items, str) else [items]


def check_alike(scopes: Sequence[Sequence[Variable]]) -> None:
    for scope in scopes[1:]:
        if [each.states for each in scope] != [each.states for each in scopes[0]]:
            one, other = (listing(each.name for each in own) for own in (scopes[0], scope))
            raise InvalidModel(
                f"the tables over ({one}) and ({other}) cannot be tied: "
                "they need the same states, in the same order, along each axis"
            )
