"""A model file's text, and errors that point into it."""

import atexit
import gzip
import os
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from pgm.cases.text import FilePath, decoded, opened
from pgm.errors import FormatError, listing
from pgm.tuning import TUNING

MOST_BYTES = 500_000_000  # of a model file, unzipped


class Source(NamedTuple):
    name: str
    text: str

    @classmethod
    def of(cls, name: str, data: bytes, encoding: str | None) -> "Source":
        return cls(
            name, "".join(decoded(name, [data], encoding)).replace("\r\n", "\n").replace("\r", "\n")
        )

    def error(self, offset: int, cause: object, lines_later: int = 0) -> FormatError:
        line = self.text.count("\n", 0, offset) + 1 + lines_later
        return FormatError(f"{self.name}, line {line}: {cause}")


def located(path: FilePath) -> FilePath:
    """The path itself, or that of the bundled file that "example:NAME" stands for."""
    if not isinstance(path, str) or not path.startswith("example:"):
        return path
    folder: Any = Path(__file__).parent / "examples"
    if not folder.is_dir():  # pgm is in a ZIP file
        folder = import_module("importlib.resources").files("pgm.io") / "examples"
    examples = {file.name.partition(".")[0]: file for file in sorted(folder.iterdir(), key=str)}
    if (name := path.removeprefix("example:")) not in examples:
        raise FormatError(f"no bundled file is called {name!r}; there are {listing(examples)}")
    return examples[name] if isinstance(folder, Path) else _unpacked(examples[name])


def _unpacked(resource: Any) -> Path:
    stack = ExitStack()
    atexit.register(stack.close)
    path: Path = stack.enter_context(import_module("importlib.resources").as_file(resource))
    return path


def read_source(path: FilePath, encoding: str | None = None) -> Source:
    return Source.of(os.fspath(path), read_bytes(path), encoding)


def read_bytes(path: FilePath) -> bytes:
    with opened(path) as file:
        size = os.fstat(file.fileno()).st_size  # zero for a pipe or a device
        if isinstance(file, gzip.GzipFile):
            data = file.read(usual := TUNING.bytes_unzipped_unmeasured)
            # Seeking discards what it unzips, so a file past the limit is refused in little memory.
            if len(data) == usual and not size:  # a pipe cannot be read twice
                data += file.read(MOST_BYTES + 1 - len(data))
            elif len(data) == usual and (size := file.seek(MOST_BYTES + 1)) <= MOST_BYTES:
                file.seek(0)
                data = file.read()
        else:
            data = file.read(size or MOST_BYTES + 1) if size <= MOST_BYTES else b""
    if max(size, len(data)) > MOST_BYTES:
        raise FormatError(
            f"{os.fspath(path)}: the file holds more than the limit of {MOST_BYTES:,} bytes"
        )
    return data
