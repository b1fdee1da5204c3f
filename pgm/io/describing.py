"""Descriptions on their way into files and out of them."""

import json
import re
import zlib
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import fields
from typing import Any

from pgm.cases.formulas import is_number
from pgm.errors import InvalidModel, warn_caller
from pgm.factors.variable import Name
from pgm.models.descriptions import BLANK, Described, Description, Descriptions, Extra
from pgm.models.dgm import DGM
from pgm.models.influence import InfluenceDiagram
from pgm.models.model import Model

PARTS = [each.name for each in fields(BLANK)]
LOST = "lost"  # the place of an extra that only names what a file had and the model cannot hold
TO_SEAL = -1
NODE_SIZE = (110.0, 45.0)

_WORDS = {
    "title": "titles",
    "comment": "comments",
    "position": "positions",
    "xdsl": "GeNIe's own settings",
    "genie": "GeNIe's own settings",
    "net": "Hugin's own settings",
    "potential": "Hugin's own settings",
}
_POSITION = re.compile(r"\bposition\s*=\s*\(([^()]*)\)")


def numbers_in(text: str) -> list[float]:
    """None at all, if any word is not a number."""
    words = re.sub("[(),]", " ", text).split()
    return list(map(float, words)) if all(map(is_number, words)) else []


def box_at(point: list[float], size: Iterable[float] = NODE_SIZE) -> list[float]:
    """From the top left corner."""
    return [*point, *(a + b for a, b in zip(point, size, strict=False))]


def position_in(properties: str) -> list[float]:
    """As JavaBayes puts it in BIF and XMLBIF."""
    return box_at(numbers_in(found[1])) if (found := _POSITION.search(properties)) else []


def as_property(position: tuple[float, ...]) -> list[str]:
    return [f"position = ({', '.join(map(digits, position[:2]))})"] if position else []


def digits(number: float) -> str:
    return repr(float(number) + 0.0).removesuffix(".0")


def attach(model: Model, name: Name | None, parts: dict[str, Any]) -> None:
    """Other programs leave stale parts behind, which are no reason to refuse the numbers."""
    extras = [
        each._replace(seal=_seal(model, name, each)) if each.seal else each
        for each in parts.get("extras", ())
    ]
    given = {key: value for key, value in parts.items() if value and key != "extras"}
    if not given and not extras:
        return None
    with suppress(InvalidModel):
        return model.describe(name, **given, extras=extras)
    for key, value in given.items():
        try:
            model.describe(name, **{key: value})
        except InvalidModel:
            extras.append(Extra(LOST, f"{_word(key)} that could not be read"))
    return model.describe(name, extras=extras)


def _seal(model: Model, name: Name | None, extra: Extra) -> int:
    """A checksum of what an extra may speak of."""
    net: Any = model.as_declared if isinstance(model, InfluenceDiagram) else model
    if not isinstance(net, DGM):
        return 1
    if name in net.variables:
        facts: Any = [(each, net.variables[each].states) for each in (*net.parents(name), name)]
        is_chance = name not in getattr(model, "decisions", ())
        facts += (
            [net.table(name).values.tolist()] if extra.place == "potential" and is_chance else []
        )
    else:
        facts = sorted(
            repr((each.name, each.states, net.parents(each.name)))
            for each in net.variables.values()
        )
    return zlib.crc32(ascii(facts).encode()) + 1


def held(model: Model, kind: str, holds: Collection[str], also: Iterable[str] = ()) -> Descriptions:
    """The parts and places that a format holds. A warning names the rest, and those of `also`."""
    dropped, result = dict.fromkeys(also), {}
    for name, description in model.descriptions.items():
        parts, extras = description.parts, []
        for extra in parts.pop("extras", ()):
            if extra.place not in holds:
                dropped[extra.tag if extra.place == LOST else _word(extra.place)] = None
            elif extra.seal and extra.seal != _seal(model, name, extra):
                dropped[f"'{extra.tag}' entries that were about the model before it changed"] = None
            else:
                extras.append(extra)
        dropped |= dict.fromkeys(_word(key) for key in parts if key not in holds)
        kept = {key: value for key, value in parts.items() if key in holds}
        result[name] = Description(**kept, extras=tuple(extras))
    warn_of(dropped, kind)
    return result


def warn_of(dropped: Collection[str], kind: str) -> None:
    if dropped:
        warn_caller(f"saving as {kind} drops {'; '.join(dropped)}")


def _word(key: str) -> str:
    return _WORDS.get(key, key.replace("_", " "))


def json_entries(model: Described) -> Callable[[Name | None], dict[str, Any]]:
    """From a name to the keys that describe it."""
    descriptions = model.descriptions
    extras = (extra for each in descriptions.values() for extra in each.extras)
    warn_of(dict.fromkeys(each.tag for each in extras if each.place == LOST), "JSON")

    def entry(name: Name | None) -> dict[str, Any]:
        parts = descriptions.get(name, BLANK).parts
        if "intervals" in parts:  # JSON has no infinity
            parts["intervals"] = list(map(digits, parts["intervals"]))
        kept = [each for each in parts.pop("extras", ()) if each.place != LOST]
        return parts | ({"extras": kept} if kept else {})

    return entry


def describe_from_json(model: Described, name: Name | None, entry: dict[str, Any]) -> None:
    if not (parts := {key: entry[key] for key in PARTS if key in entry}):
        return
    if not isinstance(parts.get("comment", ""), str):
        parts["comment"] = json.dumps(parts["comment"], ensure_ascii=False)
    if isinstance(parts.get("intervals"), list):
        parts["intervals"] = list(map(float, parts["intervals"]))
    model.describe(name, **parts | {"extras": list(map(_extra_in, parts.get("extras", [])))})


def _extra_in(entry: Any) -> Extra:
    """Its words are written bare, so none may hold a mark that would end them."""
    place, tag, attributes, text, children, seal = entry
    pairs = tuple((key, str(value)) for key, value in attributes)
    for word in (tag, *dict(pairs)):
        if not re.fullmatch(r"[^\s<>&/;=%'\"{}]+", word):
            raise InvalidModel(f"{word!r} cannot be the name of an extra")
    return Extra(str(place), tag, pairs, str(text), tuple(map(_extra_in, children)), int(seal))
