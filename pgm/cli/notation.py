"""Structures and independence claims as people type them."""

import re

from pgm.errors import InvalidQuestion
from pgm.models.dgm import DGM
from pgm.models.model import Model
from pgm.models.undirected import MRF

_LINK = re.compile(r"(<-+>|-+>|<-+|--+|→|←)")
_INDEPENDENT = re.compile(r"_\|\|?_|[⊥⟂]{1,2}|⫫")


def is_structure(text: str) -> bool:
    """Whether this is no file's name, though it may hold dashes."""
    return bool(
        re.search("[<>→←;]", text) or ("--" in text and not re.search(r"[/\\]|\.\w+$", text))
    )


def read_structure(text: str) -> Model:
    """Chains like A->C<-B, or A--B for an MRF, parted by semicolons, commas or line ends."""
    import networkx as nx

    arrows: nx.DiGraph[str] = nx.DiGraph()
    kinds = set()
    for chain in filter(str.strip, re.split(r"[;,\n]", text)):
        parts = [part.strip() for part in _LINK.split(chain)]
        names, links = parts[::2], parts[1::2]
        has_stray_arrow = any(re.search("[<>]", name) for name in names) or re.search("<-+>", chain)
        if not all(names) or has_stray_arrow:
            raise InvalidQuestion(
                f"cannot read {chain.strip()!r}; write names joined by ->, <- or --"
            )
        arrows.add_nodes_from(names)
        for a, link, b in zip(names, links, names[1:], strict=False):
            kinds.add(bool(link.strip("-")))
            arrows.add_edge(*((b, a) if link[0] in "<←" else (a, b)))
    if len(kinds) > 1:
        raise InvalidQuestion(
            "a structure has either arrows (->, <-) or plain edges (--), not both"
        )
    return MRF.from_graph(arrows.to_undirected()) if kinds == {False} else DGM.from_graph(arrows)


def is_claim(text: str) -> bool:
    return bool(_INDEPENDENT.search(text))


def split_claim(text: str) -> list[list[str]]:
    """The names on both sides of "A _|_ B, C | D", and what it is given."""
    sides = _INDEPENDENT.split(_unwrapped(text, "()"))
    parts = [sides[0], *re.split("[|∣]", sides[-1])]
    if len(sides) != 2 or len(parts) > 3:
        raise InvalidQuestion(
            f'cannot read the claim {text.strip()!r}; write it like "A _|_ B, C | D"'
        )
    return [
        [
            name.strip()
            for name in _unwrapped(part, "{}").split(",")
            if name.strip() not in ("", "∅")
        ]
        for part in [*parts, ""][:3]
    ]


def _unwrapped(text: str, brackets: str) -> str:
    text = text.strip()
    return text[1:-1] if text[:1] + text[-1:] == brackets else text
