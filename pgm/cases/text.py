"""Opening a file, gzipped or not, and turning its bytes into text."""

import codecs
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
    is_stdin = allows_stdin and path == "-"
    stdin = cast("BufferedReader", sys.stdin.buffer) if is_stdin else None
    with nullcontext(stdin) if stdin else open(path, "rb") as raw:
        try:
            yield gzip.GzipFile(fileobj=raw) if raw.peek(2)[:2] == b"\x1f\x8b" else raw
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise FormatError(
                f"{os.fspath(path)}: the gzip data is damaged or cut short ({error})"
            ) from None


def decoded(name: str, blocks: Iterable[bytes], encoding: str | None) -> Iterator[str]:
    """A byte-order mark overrides `encoding`, which is UTF-8 by default. Nothing is guessed."""
    codec, n_lines = _codec(name, encoding or "utf-8"), 1
    try:
        if codec.name.startswith("utf-32"):  # whose mark starts as that of UTF-16 does
            texts = codecs.iterdecode(blocks, codec.name)
        else:
            fallback = webencodings.Encoding(codec.name, codec)
            texts, _ = webencodings.iter_decode(blocks, fallback, errors="strict")
        for text in texts:
            yield text
            n_lines += text.count("\n")
    except UnicodeError as error:
        if isinstance(error, UnicodeDecodeError):
            n_lines += error.object.count(b"\n", 0, error.start)
        raise FormatError(
            f"{name}, line {n_lines}: "
            f"the text's encoding is not {getattr(error, 'encoding', codec.name)}; "
            "save it as UTF-8, or name its encoding, such as cp1252, in encoding= (--encoding)"
        ) from None


def _codec(name: str, encoding: str) -> codecs.CodecInfo:
    try:
        "".encode(encoding)  # which refuses codecs that are not for text, such as zlib
        return codecs.lookup(encoding)
    except (LookupError, TypeError, ValueError):
        raise FormatError(f"{name}: no encoding is called {encoding!r}") from None
