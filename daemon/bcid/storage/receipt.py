"""A count of a store's durable commits, kept beside it.

SQLite takes a damaged log for one that a crash cut short, and drops the rest in silence. The count shows that.
"""

import json
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from bcid.storage.paths import give_to_folders_owner

SUFFIX = "-receipt"
VERSION = 1
SIZE = 96


class Receipt(NamedTuple):
    commits: int = 0
    step: int = 0


def read_receipt(store: Path | str) -> Receipt:
    try:
        fields = json.loads(Path(f"{store}{SUFFIX}").read_bytes())
        return Receipt(int(fields["commits"]), int(fields["step"]))
    except (OSError, ValueError, KeyError, TypeError):
        return Receipt()


def write_receipt(store: Path | str, receipt: Receipt) -> None:
    """After the commit, and in place, so that it works on a full disk. One that lags behind raises no alarm."""
    path = Path(f"{store}{SUFFIX}")
    with suppress(OSError):
        if not path.exists():
            path.touch(mode=0o600)
            give_to_folders_owner(path)
        with path.open("r+b") as file:
            file.write(json.dumps({"version": VERSION, **receipt._asdict()}).ljust(SIZE).encode())
