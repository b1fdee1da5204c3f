"""Opening a file, gzipped or not, and turning its bytes into text."""

import gzip
import os
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from io import BufferedReader
from typing import BinaryIO, TypeAlias, cast

import webencodings

from pgm.errors import FormatError

FilePath: TypeAlias = str | os.PathLike[str]


@contextmanager
def opened(path: FilePath, allows_stdin: bool = False) -> Iterator[BinaryIO | gzip.GzipFile]:
    with (
        nullcontext(cast("BufferedReader", sys.stdin.buffer))
        if allows_stdin and path == "-"
        else open(path, "rb") as raw
    ):
        try:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FormatError(f"{os.fspath(path)}: the gzip data is damaged or cut short ({error})") from None


def decoded(name: str, blocks: Iterable[bytes], encoding: str) -> Iterator[str]:
    """A byte-order mark overrides `encoding`; nothing is guessed."""
    n_lines = 1
    try:
        for text in webencodings.iter_decode(blocks, encoding, errors="strict")[0]:
            yield text
            n_lines += text.count("\n")
    except UnicodeDecodeError as error:
        line = n_lines + error.object.count(b"\n", 0, error.start)
        raise FormatError(
            f"{name}, line {line}: the text's encoding is not {error.encoding}; "
            "save it as UTF-8, or name its encoding, such as cp1252"
        ) from None
    except LookupError:
        raise FormatError(f"{name}: no encoding is called {encoding!r}") from None
