"""Files that ship with the package."""

from importlib.resources import files


def read_resource(name: str) -> str:
    return files("bcid").joinpath(name).read_text(encoding="utf-8")
