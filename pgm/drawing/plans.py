"""A plan's induced graph and its junction tree."""

from collections.abc import Sequence

from pgm.drawing.picture import MARK, SHADE, Picture, check_size, text
from pgm.factors.variable import Name
from pgm.inference.lowering.cliques import INDUCED_GRAPH
from pgm.models.model import Graph

_NAMES_IN_A_LINE = 4


def draw_plan(graphs: Sequence[Graph]) -> Picture:
    """Side by side."""
    check_size(sum(map(len, graphs)), sum(each.number_of_edges() for each in graphs))
    picture = Picture("dot", False, ranksep=0.3, nodesep=0.35)
    for graph in graphs:
        (_add_induced if graph.name == INDUCED_GRAPH else _add_tree)(picture, graph)
    return picture


def _add_induced(picture: Picture, graph: Graph) -> None:
    keys = {name: f"v{number}" for number, name in enumerate(graph)}
    for name in graph:
        turn = graph.nodes[name]["turn"]
        number = "" if turn is None else f'<FONT POINT-SIZE="9" COLOR="#666666">{turn}.</FONT> '
        look = {"fillcolor": SHADE} if turn is None else {}
        picture.add_node(
            keys[name], number + text(name), width=0.5, height=0.4, margin=0.04, **look
        )
    for a, b in graph.edges:
        is_fill = graph[a][b]["fill"]
        picture.add_edge(
            keys[a], keys[b], **({"color": MARK, "style": "dashed"} if is_fill else {})
        )
    picture.add_frame("induced graph", keys.values())


def _add_tree(picture: Picture, tree: Graph) -> None:
    keys = {clique: f"c{number}" for number, clique in enumerate(tree)}
    for clique in tree:
        names = tree.nodes[clique]["names"]
        picture.add_node(
            keys[clique], _lines(names), shape="box", style="filled,rounded", height=0.4
        )
    separators: list[str] = []
    for a, b in tree.edges:
        separators.append(key := f"s{len(separators)}")
        names = [name for name in tree.nodes[a]["names"] if name in b]
        look = {"shape": "box", "fillcolor": "#eeeeee", "color": "#eeeeee", "height": 0.22}
        picture.add_node(
            key, _lines(names) or "nothing", fontsize=10, width=0.3, margin=0.04, **look
        )
        picture.add_edge(keys[a], key)
        picture.add_edge(key, keys[b])
    picture.add_frame("junction tree", [*keys.values(), *separators])


def _lines(names: list[Name]) -> str:
    starts = range(0, len(names), _NAMES_IN_A_LINE)
    return "<BR/>".join(", ".join(map(text, names[at : at + _NAMES_IN_A_LINE])) for at in starts)
