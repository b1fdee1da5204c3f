"""Where to find the classes that the pickles of release 0.1 name.

Those held the objects inside a tagger or an HMM. Its `__setstate__` turns them into a document,
which is all that later pickles hold.
"""

import sys
from importlib import import_module
from types import ModuleType

_CACHE = "pickles"  # which is dropped, and made again when needed

# For each module that is gone, its classes' present modules and names.
_MOVED = {
    "chains.gaussian": {"Gaussian": ("chains.emissions.gaussian", "Gaussian")},
    "engine.ragged": {"Ragged": (_CACHE, "Dropped")},
    "taggers.features": {"Features": ("taggers.attributes.features", "Features")},
    "taggers.hmm": {
        "Counted": ("taggers.hmm_tagger", "Counted"),
        "HMMTagger": ("taggers.hmm_tagger", "HMMTagger"),
        "Lexicon": (_CACHE, "Dropped"),
        "_Table": (_CACHE, "Dropped"),
    },
    "taggers.sparse": {"Rows": (_CACHE, "Dropped")},
    "taggers.templates": {
        "Line": (_CACHE, "Dropped"),
        "Template": ("taggers.attributes.templates", "Template"),
    },
    "taggers.vocabulary": {
        "Names": ("taggers.attributes.vocabulary", "PackedNames"),
        "Vocabulary": ("taggers.attributes.vocabulary", "Vocabulary"),
    },
}


class Dropped:
    def __new__(cls, *_: object) -> "Dropped":
        return super().__new__(cls)


class _MovedModule(ModuleType):
    def __getattr__(self, name: str) -> object:
        if (home := _MOVED[self.__name__.removeprefix("pgm.")].get(name)) is None:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        module, present_name = home
        return getattr(import_module(f"pgm.{module}"), present_name)


def register_moved_modules() -> None:
    for name in _MOVED:
        sys.modules[f"pgm.{name}"] = _MovedModule(f"pgm.{name}")
