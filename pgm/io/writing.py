"""Writing a file whole or not at all."""

import gzip
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO, cast

from pgm.cases.text import FilePath
from pgm.runtime.signals import DeferredSignals

_DESCRIPTOR = re.compile(r"/(?:dev|proc/([0-9]+)(?:/task/[0-9]+)?)/fd/([0-9]+)")
_MOST_LINKS = 40


@contextmanager
def writing(path: FilePath) -> Iterator[BinaryIO]:
    """A draft that becomes the file if all goes well. It is gzipped if the name ends in .gz."""
    name = os.fspath(path)
    with _destination(name) as file:
        is_gzipped = name.lower().endswith(".gz")
        with gzip.GzipFile("", "wb", 6, file, mtime=0) if is_gzipped else nullcontext(file) as out:
            yield cast("BinaryIO", out)


def check_writable(name: str) -> None:
    """Fail as `open` would for a file that is protected, or a folder that is not there."""
    if os.path.isfile(name) and _descriptor_behind(name) is None:
        os.close(os.open(name, os.O_WRONLY))
    os.stat(os.path.dirname(name) or ".")


@contextmanager
def _destination(name: str) -> Iterator[BinaryIO]:
    descriptor = _descriptor_behind(name)
    if descriptor is not None or (os.path.exists(name) and not os.path.isfile(name)):
        # A device or a pipe must not be replaced, and /dev/stdout goes on from where the shell left
        # it.
        with open(name if descriptor is None else os.dup(descriptor), "wb") as stream:
            yield stream
        return
    target = Path(name).resolve()
    draft = target.with_name(f".{os.urandom(8).hex()}.part")
    try:
        if target.exists():
            check_writable(name)
        if _prepared(draft, target):
            with open(draft, "wb") as file:
                yield file
            draft.replace(target)
        else:
            import tempfile

            with tempfile.TemporaryFile() as elsewhere:
                yield cast("BinaryIO", elsewhere)
                _copy_into(target, cast("BinaryIO", elsewhere))
    except OSError as error:
        if error.filename in (draft, str(draft)):
            error.filename, error.filename2 = name, None
        raise
    finally:
        with DeferredSignals(), suppress(OSError):
            draft.unlink()


def _prepared(draft: Path, target: Path) -> bool:
    """Make an empty draft, and say whether it can keep the file's owner, mode and links."""
    if not target.exists():
        draft.touch(exist_ok=False)
        return True
    old = target.stat()
    try:
        draft.touch(0o600, exist_ok=False)
        if (old.st_uid, old.st_gid) != (draft.stat().st_uid, draft.stat().st_gid):
            os.chown(draft, old.st_uid, old.st_gid)
        shutil.copystat(target, draft)
    except PermissionError:
        return False
    return old.st_nlink == 1 and os.access(draft, os.W_OK)


def _copy_into(target: Path, draft: BinaryIO) -> None:
    """Room is taken first and signals wait, so that only a failing machine can cut this short."""
    size = draft.seek(0, os.SEEK_END)
    draft.seek(0)
    with DeferredSignals(), open(os.open(target, os.O_WRONLY), "wb") as file:
        if size and hasattr(os, "posix_fallocate"):
            os.posix_fallocate(file.fileno(), 0, size)
        shutil.copyfileobj(draft, file)
        file.truncate()


def _descriptor_behind(name: str) -> int | None:
    """The open file that a name such as /dev/stdout stands for."""
    for _ in range(_MOST_LINKS):
        folder = os.path.realpath(os.path.dirname(name))
        if match := _DESCRIPTOR.fullmatch(os.path.join(folder, os.path.basename(name))):
            return int(match[2]) if match[1] in (None, str(os.getpid())) else None
        if not os.path.islink(name):
            break
        name = os.path.join(folder, os.readlink(name))
    return None
