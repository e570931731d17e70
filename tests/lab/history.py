"""Give all that a SQLite history holds as plain bytes, so that a secret can be looked for."""

import base64
import sqlite3
import zlib
from contextlib import closing
from pathlib import Path


def contents(database: Path) -> bytes:
    """The files of the history, and its fact caches, which are compressed."""
    files = b"".join(path.read_bytes() for path in database.parent.glob(f"{database.name}*"))
    with closing(sqlite3.connect(database)) as history:
        rows = history.execute("SELECT value FROM shelf WHERE name LIKE 'facts/%'").fetchall()
    bodies = (base64.b64decode(text.rpartition(" ")[2]) for (text,) in rows)
    return files + b"".join(zlib.decompress(body, wbits=-zlib.MAX_WBITS) for body in bodies)
