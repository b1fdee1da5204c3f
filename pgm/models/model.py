"""What every kind of model has."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from threading import RLock
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar, cast

from pgm import notebook
from pgm.errors import InvalidModel, InvalidQuestion, listing
from pgm.factors.coding import IN_CASES, position_of
from pgm.factors.display import as_html
from pgm.factors.factor import Factor
from pgm.factors.spelling import is_missing
from pgm.factors.switches import is_set_of_states
from pgm.factors.variable import (
    Name,
    Names,
    State,
    Variable,
    as_mapping,
    as_names,
    checked_name,
    is_mapping,
    unknown_variable,
)
from pgm.models import markov
from pgm.models.blocks import FactorBlock
from pgm.models.descriptions import Described
from pgm.models.separation import Separation
from pgm.models.structure import Claim, Structure, checked_claim, plain_claim, spelt

if TYPE_CHECKING:
    import networkx as nx

    from pgm.models.undirected import MRF, FactorGraph

Graph: TypeAlias = "nx.Graph[Any]"
Edges: TypeAlias = "Graph | Iterable[tuple[Name, Name]]"
StatesByName: TypeAlias = Mapping[Name, int | Iterable[State]]

T = TypeVar("T")

_MOST_SHOWN = 60  # variables, in a notebook


class Model(Described, ABC):
    """Variables, factors whose product is proportional to their distribution, and a graph."""

    def __init__(self) -> None:
        self._nodes: dict[Name, None] = {}  # every name in order, even if its states are unknown
        self._variables: dict[Name, Variable] = {}
        self._views: dict[str, Any] = {}
        self.report: Any = None  # `fit` says here how it went
        self._lock = RLock()

    @property
    def variables(self) -> Mapping[Name, Variable]:
        """Name to Variable, read-only. A name whose states are not known yet is only in `graph`."""
        known = self._variables
        return MappingProxyType(
            self.derived(
                "variables", lambda: {name: known[name] for name in self._nodes if name in known}
            )
        )

    @property
    def declared(self) -> dict[Name, Variable | None]:
        """Every name, with its variable if the states are known."""
        return {name: self._variables.get(name) for name in list(self._nodes)}

    def observed(self, given: Any, what: str = "given") -> dict[Name, State]:
        """Evidence with each state as the model spells it, and without missing values."""
        self.check_known(given := as_mapping(given, what))
        states = {}
        for name, value in given.items():
            if (variable := self._variables.get(name)) is None:
                states.update({} if IN_CASES.cover(value) else {name: value})
            elif (position := position_of(variable, value, IN_CASES)) < variable.size:
                states[name] = variable.states[position]
        return states

    def narrowed(self, given: Any) -> list[Name]:
        """The names that evidence gives a set of states."""
        self.check_known(given := as_mapping(given, "given"))
        return [name for name in given if is_set_of_states(given[name], self._variables.get(name))]

    @property
    @abstractmethod
    def factors(self) -> tuple[Factor, ...]: ...

    @property
    def tables(self) -> Sequence[Factor | FactorBlock]:
        """The factors as they were added, singly or in blocks."""
        return self.factors

    @property
    def _n_factors(self) -> int:
        return len(self.factors)

    @property
    def is_bare(self) -> bool:
        """Whether this is a structure without any numbers."""
        return not self._n_factors and (
            bool(self.structure.scopes) or len(self._variables) < len(self._nodes)
        )

    @property
    def graph(self) -> Graph:
        """The model's structure as it stands, as a read-only networkx graph."""
        import networkx as nx

        return self.derived("graph", lambda: cast("Graph", nx.freeze(self._build_graph())))

    @abstractmethod
    def _build_graph(self) -> Graph: ...

    @property
    def structure(self) -> Structure:
        """The graph as plain lists, which later changes to the model leave alone."""
        return self.derived("structure", self._build_structure)

    @abstractmethod
    def _build_structure(self) -> Structure: ...

    def separated(
        self, x: Names, y: Names, given: Names | Mapping[Name, State] = None
    ) -> Separation:
        """Whether the graph guarantees that x and y are independent given the others.

        This is d-separation in a DGM. Each part is one name or a list of them.
        """
        structure = self.structure
        if claim := plain_claim(x, y, given, structure):
            return Separation(structure, claim)
        narrowed = self.narrowed(given) if is_mapping(given) else []
        return Separation(structure, self.claim(x, y, given), narrowed)

    def claim(self, x: Names, y: Names, given: Names | Mapping[Name, State] = None) -> Claim:
        """A checked independence claim. Of a dict of evidence, only the observed names matter."""
        if is_mapping(given):
            named, narrowed = as_mapping(given, "given"), set(self.narrowed(given))
            given = [
                name
                for name, value in named.items()
                if name not in narrowed and (not is_missing(value) or self.observed({name: value}))
            ]
        given = [] if given is None else given
        parts = [as_names(part) for part in (x, y, given)]
        self.check_known(name for part in parts for name in part)
        return checked_claim(*parts)

    def markov_blanket(self, names: Names) -> list[Name]:
        """The fewest variables that separate these from all the rest."""
        self.check_known(listed := as_names(names))
        return markov.markov_blanket(self.structure, listed)

    def smallest_separator(
        self, x: Names, y: Names, given: Names = None, hidden: Names = None
    ) -> list[Name] | None:
        """The fewest variables that, with `given`, separate x from y; None if none do.

        `hidden` ones cannot be used.
        """
        self.check_known(unusable := as_names([] if hidden is None else hidden))
        if is_mapping(given) and (narrowed := self.narrowed(given)):
            raise InvalidQuestion(f"a separator is given names, and no set for {listing(narrowed)}")
        return markov.smallest_separator(self.structure, self.claim(x, y, given), unusable)

    def independencies(self) -> list[Claim]:
        """At most one claim a variable, from which all that the graph guarantees follows.

        In a DGM, a variable is independent of those before it given its parents. In an undirected
        model it is independent of the rest given its neighbours; those claims imply the others if
        no table has a zero.
        """
        return markov.independencies(self.structure)

    @abstractmethod
    def to_mrf(self) -> "MRF": ...

    @abstractmethod
    def to_factor_graph(self) -> "FactorGraph": ...

    def check_complete(self) -> None:
        """Raise unless the model has the numbers that a question needs."""
        if len(self._variables) < len(self._nodes):
            missing = (name for name in self._nodes if name not in self._variables)
            raise InvalidModel(
                f"the model has only a structure for {listing(missing)}: add factors or variables"
            )

    def check_known(self, names: Iterable[Name]) -> None:
        """Raise unless the model has all these names."""
        for name in names:
            if checked_name(name) not in self._nodes:
                raise unknown_variable(name, self._nodes)

    def derived(self, key: str, build: Callable[[], T]) -> T:
        """Something derived from the model, kept until that changes."""
        view = self._views.get(key)
        if view is None:
            with self._lock:
                view = self._views.get(key)
                if view is None:
                    view = self._views[key] = build()
        return cast("T", view)

    def _describable(self) -> Mapping[Name, Variable | None]:
        return self.derived("declared", lambda: self.declared)

    def _declare(self, variables: Iterable[Variable]) -> None:
        """Every edit starts with this and holds the lock, so nothing derived outlives it."""
        self._views = {}
        for variable in variables:
            self._nodes[variable.name] = None
            self._variables.setdefault(variable.name, variable)

    def _take_structure(self, names: Iterable[Name], states: StatesByName | None) -> None:
        self._nodes = dict.fromkeys(map(checked_name, names))
        self.check_known(states := as_mapping(states, "states"))
        self._declare(Variable(name, each) for name, each in states.items())

    def __getstate__(self) -> dict[str, Any]:
        """The state with containers of its own, so that even a shallow copy changes alone."""
        with self._lock:
            state = {
                key: each.copy() if isinstance(each, dict | list) else each
                for key, each in vars(self).items()
            }
        return {**state, "_views": {}, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=RLock())

    def __repr__(self) -> str:
        return (
            f"<{type(self).__name__} with {len(self._nodes)} variables and "
            f"{self._n_factors} factors>"
        )

    def _repr_html_(self) -> str:
        rows = [["variable", "states", "parents" if self.structure.is_directed else "neighbours"]]
        for name in self.structure.names[:_MOST_SHOWN]:
            states = listing(self._variables[name].states) if name in self._variables else ""
            rows.append(
                [
                    str(name),
                    states,
                    spelt([*self.structure.parents[name], *self.structure.neighbours[name]]),
                ]
            )
        picture = notebook.illustrate(self) if len(self._nodes) <= _MOST_SHOWN else ""
        return as_html(repr(self), rows, picture)


def edge_list(edges: Edges) -> tuple[list[Name], list[tuple[Name, Name]]]:
    """The nodes and edges of a networkx graph or of a list of pairs, in the order given."""
    import networkx as nx

    if isinstance(edges, nx.DiGraph):
        # By child, since the order of its parents is that of its table's axes.
        arcs = [(parent, child) for child in edges for parent in edges.predecessors(child)]
        return list(edges), arcs
    if isinstance(edges, nx.Graph):
        return list(edges), list(edges.edges())
    pairs = []
    for edge in edges:
        if not isinstance(edge, tuple | list) or len(edge) != 2:
            raise InvalidModel(f"an edge is a pair of names, not {edge!r}")
        pairs.append((checked_name(edge[0]), checked_name(edge[1])))
    return list(dict.fromkeys(name for pair in pairs for name in pair)), pairs
