"""Reading a profile that the daemon may have open."""

from bcid.adapters.store import Store
from bcid.adapters.store.database import copy_to_memory
from bcid.engine.recipe import Recipe
from bcid.errors import ConfigError
from bcid.profiles.directory import Directory
from bcid.profiles.inspection import peek
from bcid.profiles.note import Note
from bcid.profiles.rebuild import is_current


def borrow_profile(recipe: Recipe, with_signal: bool = False) -> tuple[str, Store]:
    """A copy in memory of the configured profile or, if none is, of the daemon's latest."""
    directory = Directory(recipe.config.state_dir)
    name = recipe.config.profile or Note(directory, recipe.config).last_profile
    if name is None:
        raise ConfigError("profile: required; set it in the file or with --set profile=NAME")
    path = directory.existing(name)
    with peek(path) as stored:
        needs_rebuild = not is_current(stored, recipe)
    return name, Store(copy_to_memory(path, with_signal or needs_rebuild), str(path))
