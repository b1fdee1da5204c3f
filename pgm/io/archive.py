"""A JSON document whose long arrays lie beside it in a ZIP file.

That loads sooner, and checksums notice damage.
"""

import io
import json
from typing import Any

from pgm.documents import STORED_TYPES
from pgm.errors import FormatError
from pgm.io.source import MOST_BYTES, Source

MARK = b"PK\x03\x04"
_DOCUMENT = "model.json"


def packed(document: dict[str, Any]) -> bytes:
    import zipfile

    members: dict[str, bytes] = {}

    def set_aside(array: Any) -> dict[str, Any]:
        name = f"{len(members)}.{array.dtype.name}"
        members[name] = array.astype(STORED_TYPES[array.dtype.name]).tobytes()
        return {"array": name, "shape": array.shape}

    members[_DOCUMENT] = json.dumps(document, default=set_aside).encode()
    with zipfile.ZipFile(out := io.BytesIO(), "w") as archive:
        for name, data in members.items():
            # Undated, so that equal models make equal files.
            archive.writestr(zipfile.ZipInfo(name), data)
    return out.getvalue()


def unpacked(name: str, data: bytes) -> tuple[Source, dict[str, bytes]]:
    """The document's text, and the other members."""
    import zipfile

    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members, room = {}, MOST_BYTES
            for member in archive.infolist():
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise ValueError(f"{member.filename} is compressed in an unusual way")
                if (room := room - member.file_size) < 0:
                    raise ValueError(f"it holds more than the limit of {MOST_BYTES:,} bytes")
                with archive.open(member) as file:
                    members[member.filename] = file.read(member.file_size + 1)
    except Exception as error:  # zipfile has a dozen ways to fail on damage
        raise FormatError(f"{name}: the archive is damaged or cut short: {error}") from None
    if _DOCUMENT not in members:
        raise FormatError(
            f"{name}: this ZIP file has no {_DOCUMENT}, so pgm did not write it; unzip it first"
        )
    return Source.of(name, members.pop(_DOCUMENT), "utf-8"), members
