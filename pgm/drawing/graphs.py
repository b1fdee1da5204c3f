"""DGMs in layers, MRFs, and factor graphs with square factors."""

from collections.abc import Mapping
from itertools import pairwise
from typing import Any, cast

import numpy as np

from pgm.drawing.picture import BAR, MARK, SHADE, Picture, check_size, rounded, text
from pgm.errors import InvalidQuestion
from pgm.factors.factor import Factor, Structured
from pgm.factors.variable import Name, as_mapping, as_names, is_mapping
from pgm.inference.lowering.findings import Given, Likelihood, sets_as_likelihoods
from pgm.inference.variable_elimination import VariableElimination
from pgm.models.dgm import DGM
from pgm.models.influence import InfluenceDiagram
from pgm.models.model import Model
from pgm.models.separation import Separation
from pgm.models.structure import Structure
from pgm.models.undirected import FactorGraph

_MOST_BARS, _BAR_POINTS = 8, 60
_PER_INCH = 72
_MOST_ROUTED = 300  # edges; steering more than this around the nodes takes Graphviz minutes
_MARKED = {"color": MARK, "penwidth": 2.5}
_SQUARE = {"shape": "square", "fillcolor": "black", "width": 0.16, "fixedsize": "true"}
_NAMED = {
    "shape": "box",
    "fillcolor": "black",
    "fontcolor": "white",
    "fontsize": 10,
    "height": 0.25,
}

Looks = Mapping[Name, dict[str, Any]]


def draw_model(
    model: Model,
    given: Given,
    likelihood: Likelihood,
    posteriors: bool,
    verdict: Separation | None,
    positions: bool,
) -> Picture:
    """Without posteriors, `given` may be just names."""
    if is_mapping(given):
        given, likelihood = sets_as_likelihoods(model, given, likelihood)
    states = model.observed(given) if posteriors or is_mapping(given) else {}
    shaded = list(states) if given is None or is_mapping(given) else as_names(given)
    model.check_known([*shaded, *as_mapping(likelihood, "likelihood")])
    check_size(len(model.structure.names), 0)
    path = [] if verdict is None else _path_in(model, verdict)
    if not all(b in model.structure.adjacent(a) for a, b in path):
        raise InvalidQuestion("the verdict is about another graph")
    looks: dict[Name, dict[str, Any]] = {name: {"fillcolor": SHADE} for name in shaded}
    for name in as_mapping(likelihood, "likelihood"):
        looks.setdefault(name, {"fillcolor": "#eeeeee"})
    titles = {name: each.title for name, each in model.descriptions.items() if each.title}
    for name in titles.keys() - {None}:
        looks.setdefault(name, {})["markup"] = text(titles[name])
    for name, point in _points(model).items() if positions else ():
        looks.setdefault(name, {})["pos"] = point
    for name in states:
        looks[name]["markup"] = f"{text(titles.get(name, name))} = {text(states[name])}"
    if posteriors:
        marginals = VariableElimination(model).marginals(given=given, likelihood=likelihood)
        for name, marginal in marginals.items():
            if name not in states:
                looks.setdefault(name, {}).update(
                    markup=_bars(marginal, titles.get(name, name)),
                    shape="box",
                    style="filled,rounded",
                    margin=0.06,
                )
    if isinstance(model, InfluenceDiagram):
        return _draw_diagram(model, looks, verdict)
    if isinstance(model, DGM):
        for name, rule in model.rules.items():
            look = looks.setdefault(name, {})
            if not (markup := look.get("markup", text(name))).startswith("<TABLE"):
                look["markup"] = f'{markup}<BR/><FONT POINT-SIZE="9">{text(rule.title)}</FONT>'
        confidence = getattr(model.report, "confidence", None)
        return draw_structure(model.structure, looks, verdict, confidence=confidence)
    squares = dict.fromkeys(range(len(model.structure.scopes) * isinstance(model, FactorGraph)), "")
    for number, factor in enumerate(model.factors):
        if factor.name or isinstance(factor, Structured):
            squares[number] = factor.name or cast("Structured", factor).title
    return draw_structure(model.structure, looks, verdict, squares)


def _points(model: Model) -> dict[Name, str]:
    """Graphviz's are in inches, with y growing upwards."""
    boxes = {name: each.position for name, each in model.descriptions.items() if each.position}
    points = {
        name: f"{(left + right) / 2 / _PER_INCH},{-(top + bottom) / 2 / _PER_INCH}!"
        for name, (left, top, right, bottom) in boxes.items()
        if name is not None
    }
    if len(set(points.values())) < min(len(model.structure.names), 2):
        raise InvalidQuestion("the model has no positions to draw by")
    return points


def _draw_diagram(diagram: InfluenceDiagram, looks: Looks, verdict: Separation | None) -> Picture:
    """What a decision only remembers has no arc, unless a verdict's path may need it."""
    shapes = dict.fromkeys(diagram.decisions, "box") | dict.fromkeys(diagram.utilities, "diamond")
    shaped = {name: {**looks.get(name, {}), "shape": shape} for name, shape in shapes.items()}
    inner = diagram.as_declared.structure if verdict is None else diagram.structure
    scopes = [*inner.scopes, *((*each.names, name) for name, each in diagram.utilities.items())]
    whole = Structure([*inner.names, *diagram.utilities], scopes, is_directed=True)
    return draw_structure(whole, {**looks, **shaped}, verdict)


def _path_in(model: Model, verdict: Separation) -> list[tuple[Name, Name]]:
    model.check_known(verdict.path or ())
    return list(pairwise(verdict.path or ()))


def draw_structure(
    structure: Structure,
    looks: Looks,
    verdict: Separation | None,
    squares: Mapping[int, str] | None = None,
    confidence: Mapping[tuple[Name, Name], float] | None = None,
) -> Picture:
    """`squares` has the numbers of the scopes that are drawn as factors, with any titles."""
    squares = squares or {}
    keys = {name: f"v{number}" for number, name in enumerate(structure.names)}
    path = verdict.path or [] if verdict is not None else []
    steps = {frozenset(pair) for pair in pairwise(path)}
    plain = [scope for number, scope in enumerate(structure.scopes) if number not in squares]
    rest = Structure(structure.names, plain, structure.is_directed)
    edges = [(keys[a], keys[b], frozenset((a, b)) in steps) for a, b in rest.edges()]
    # Any other step of the path goes through the first factor that has both its ends.
    through = {
        next(number for number in squares if step <= set(structure.scopes[number]))
        for step in steps - {frozenset(each) for each in rest.edges()}
    }
    edges += (
        (f"f{number}", keys[name], number in through and name in path)
        for number in squares
        for name in structure.scopes[number]
    )
    check_size(len(keys) + len(squares), len(edges))

    splines = "true" if len(edges) <= _MOST_ROUTED else "line"
    if any("pos" in each for each in looks.values()):
        picture = Picture(
            "neato", structure.is_directed, overlap="scale", sep="+6", splines=splines
        )
    elif structure.is_directed:
        effort = {} if len(edges) <= _MOST_ROUTED else {"mclimit": 0.1, "nslimit": 1}
        picture = Picture("dot", True, ranksep=0.45, nodesep=0.3, splines=splines, **effort)
    else:
        picture = Picture(
            "neato",
            False,
            overlap="scale",
            sep="+12",
            splines=splines,
            normalize="true",
            pack="true",
        )
    for name, key in keys.items():
        look = {"markup": text(name), "width": 0.5, "margin": 0.04, **looks.get(name, {})}
        if verdict is not None:
            look |= {"fillcolor": SHADE} if name in verdict.claim.given else {}
            look |= (
                _MARKED
                if name in path or name in verdict.claim.x or name in verdict.claim.y
                else {}
            )
        picture.add_node(key, **look)
    for number, title in squares.items():
        picture.add_node(
            f"f{number}", text(title) if title else "", **(_NAMED if title else _SQUARE)
        )
    widths = {
        (keys[a], keys[b]): {"penwidth": round(0.3 + 3 * share, 2)}
        for (a, b), share in (confidence or {}).items()
    }
    for tail, head, is_marked in edges:
        picture.add_edge(
            tail, head, **(_MARKED if is_marked else {}) | widths.get((tail, head), {})
        )
    return picture


def _bars(marginal: Factor, title: Name) -> str:
    """A table of the likeliest states, in their own order, each with a bar."""
    (variable,), chances = marginal.variables, marginal.values
    shown = np.sort(np.argsort(-chances, kind="stable")[:_MOST_BARS])
    rows = [(text(variable.states[position]), [position]) for position in shown]
    if variable.size > len(shown):
        rows.append(
            (
                f"{variable.size - len(shown):,} more",
                np.delete(np.arange(variable.size), shown).tolist(),
            )
        )
    is_possible = marginal.log_values > -np.inf
    lines = [f'<TD COLSPAN="3"><B>{text(title)}</B></TD>']
    for state, positions in rows:
        chance, n_possible = chances[positions].sum(), is_possible[positions].sum()
        figure = text(
            rounded(chance, ".1%", 0.001, n_possible == 0, n_possible == is_possible.sum())
        )
        lines.append(
            f'<TD ALIGN="RIGHT">{state}</TD><TD>{_bar(chance)}</TD><TD ALIGN="RIGHT">{figure}</TD>'
        )
    return (
        '<TABLE BORDER="0" CELLSPACING="1" '
        f'CELLPADDING="1"><TR>{"</TR><TR>".join(lines)}</TR></TABLE>'
    )


def _bar(chance: float) -> str:
    filled = round(chance * _BAR_POINTS)
    parts = ((filled, BAR), (_BAR_POINTS - filled, "#e8eef5"))
    cells = "".join(
        f'<TD WIDTH="{width}" HEIGHT="10" BGCOLOR="{colour}"></TD>'
        for width, colour in parts
        if width
    )
    size = f'FIXEDSIZE="TRUE" WIDTH="{_BAR_POINTS}" HEIGHT="10"'
    return f'<TABLE BORDER="0" CELLSPACING="0" CELLPADDING="0" {size}><TR>{cells}</TR></TABLE>'
