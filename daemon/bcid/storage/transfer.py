"""Profiles to files and back. Neither direction overwrites anything. Each gives the number of labels."""

import os
from pathlib import Path

from bcid.errors import BcidError, InputError
from bcid.storage.database import check_thoroughly, saving
from bcid.storage.directory import Directory
from bcid.storage.inspection import check_contents, peek
from bcid.storage.store import Store


def export_profile(directory: Directory, name: str, file: Path) -> int:
    if os.path.lexists(file):
        raise BcidError(f"{file} exists, and is never overwritten; name a new file")
    with peek(directory.existing(name), check=True) as store, saving(store.connection, file) as copy:
        return Store(copy, str(file)).n_labels()


def import_profile(directory: Directory, name: str, file: Path) -> int:
    if not file.is_file():
        raise InputError(f"{file}: no such file")
    taken = BcidError(f"profile {name!r} exists, and is never overwritten; give another NAME, or delete it first")
    if name in directory.profiles():
        raise taken
    with peek(file) as source:
        check_thoroughly(source.connection)
        check_contents(source)
        with directory.locked(name) as path:
            if path.exists():
                raise taken
            with saving(source.connection, path) as copy, (store := Store(copy, str(path))).transaction(durable=True):
                # A session that was under way belongs to the daemon that the file came from.
                for session in store.sessions():
                    store.update_session(session["key"], ended=True)
                store.set_facts(fresh=False)
                return store.n_labels()
