"""The format of append-only files, which keep finished work through a crash.

An entry is one line: the CRC-32 of its JSON in hexadecimal, a space, and the JSON. A line that is torn or damaged
is passed over. It costs no other entry, but for the next one if the line's end is lost.
"""

from __future__ import annotations

import json
import zlib
from pathlib import Path
from typing import Any

from bioimageflow_nb.core.disk.busy_files import once_free

_encode = json.JSONEncoder(separators=(",", ":")).encode


def journal_line(entry: Any) -> bytes:
    payload = _encode(entry).encode()
    return b"%08x %b\n" % (zlib.crc32(payload), payload)


def read_journal(path: Path) -> list[Any]:
    with once_free(lambda: path.open("rb")) as lines:
        sound = [data for line in lines if (data := line[9:-1]) and line[:9] == b"%08x " % zlib.crc32(data)]
    return json.loads(b"[%b]" % b",".join(sound))
