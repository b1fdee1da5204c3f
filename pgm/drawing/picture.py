"""A Graphviz graph, the rule that keeps users' text text, and the files that it becomes."""

import html
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Any

from pgm.cases.text import FilePath
from pgm.errors import InvalidQuestion, TooLarge, extra
from pgm.io.writing import writing

INK, SHADE, BAR, MARK, FAINT = "#222222", "#d4d4d4", "#3d7ab8", "#d1495b", "#cfcfcf"
MOST_NODES, MOST_EDGES = 2500, 10_000
_LONGEST_TEXT = 60
_FONT = "Helvetica"


class Picture:
    """Shows itself in a notebook. `svg` is text, `png` is bytes, and `save` writes either."""

    def __init__(self, layout: str, is_directed: bool, **attributes: object) -> None:
        pygraphviz = extra("pygraphviz", "drawing", "draw")
        self._layout = layout
        self._graph: Any = pygraphviz.AGraph(
            directed=is_directed, strict=False, pad=0.15, **attributes
        )
        self._graph.node_attr.update(
            fontname=_FONT, fontsize=12, color=INK, fontcolor=INK, style="filled", fillcolor="white"
        )
        self._graph.edge_attr.update(color=INK, arrowsize=0.7)

    def add_node(self, key: str, markup: str, **attributes: object) -> None:
        """`markup` is a Graphviz HTML label, whose user text has gone through `text`."""
        self._graph.add_node(key, label=f"<{markup}>" if markup else "", **attributes)

    def add_edge(self, tail: str, head: str, **attributes: object) -> None:
        self._graph.add_edge(tail, head, **attributes)

    def add_frame(self, title: str, keys: Iterable[str]) -> None:
        """Around some nodes. The title is our own text."""
        looks = {"label": title, "fontname": _FONT, "fontsize": 12, "color": FAINT, "margin": 14}
        self._graph.add_subgraph(list(keys), f"cluster {title}", **looks)

    @cached_property
    def svg(self) -> str:
        """The picture as text."""
        document: str = self._graph.draw(format="svg", prog=self._layout).decode()
        return document[document.index("<svg") :]

    @cached_property
    def png(self) -> bytes:
        """The picture as bytes."""
        # inches; a larger picture is scaled down.
        self._graph.graph_attr.update(dpi=144, size="50,50")
        try:
            return bytes(self._graph.draw(format="png", prog=self._layout))
        finally:
            self._graph.graph_attr.update(dpi="", size="")

    def save(self, path: FilePath) -> None:
        """Write a .svg or .png file, whole or not at all."""
        suffix = Path(path).suffix.lower()
        if suffix not in (".svg", ".png"):
            raise InvalidQuestion(
                f"a picture's file must end in .svg or .png, which {str(path)!r} does not"
            )
        with writing(path) as file:
            file.write(self.png if suffix == ".png" else self.svg.encode())

    def _repr_svg_(self) -> str:
        return self.svg


def text(value: object, longest: int = _LONGEST_TEXT) -> str:
    """Anything as text in a label.

    Graphviz would read a backslash as the start of a substitution.
    """
    shown = "".join(each if each.isprintable() else ascii(each)[1:-1] for each in str(value))
    shown = shown if len(shown) <= longest else f"{shown[: longest - 3]}..."
    return html.escape(shown).replace("\\", "\\\\") or " "


def rounded(chance: float, form: str, step: float, is_impossible: bool, is_certain: bool) -> str:
    """Only zero is written as zero, and only one as one. `step` is the least that `form` shows."""
    if chance < step and not is_impossible:
        return f"<{step:{form}}"
    if chance > 1.0 - step and not is_certain:
        return f">{1.0 - step:{form}}"
    return format(chance, form)


def check_size(n_nodes: int, n_edges: int) -> None:
    if n_nodes > MOST_NODES or n_edges > MOST_EDGES:
        raise TooLarge(
            f"this picture would have {n_nodes:,} nodes and {n_edges:,} edges; "
            f"the limits are {MOST_NODES:,} and {MOST_EDGES:,}. Draw a part of it"
        )
