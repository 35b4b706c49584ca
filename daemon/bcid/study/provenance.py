"""Everything that a result depends on, as versions and digests. A result is used again only while they stand."""

import hashlib
import inspect
import json
import sys
import sysconfig
from collections.abc import Iterator
from functools import cache, lru_cache
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import ModuleType
from typing import Any

import bcid
from bcid.engine.pipeline import Pipeline

LIBRARIES = ("numpy", "scipy", "sklearn", "mne")
READERS = ("mne-bids", "pyxdf")
WITHOUT_EFFECT = {"profile", "state_dir", "zmq", "output", "log"}
SEEDS = {"decoder": 0, "random control": "its number of labels"}
"""Every generator that an evaluation uses has a fixed seed."""


def digest_of(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()


def file_digest(path: Path) -> str | None:
    """SHA-256, or `None` for a file that cannot be read."""
    try:
        status = path.stat()
        return _file_digest(path, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(4096)
def _file_digest(path: Path, *_status: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache
def code_digest(path: Path) -> str:
    """As this process first saw the file, since it goes on running what it has imported."""
    return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()


@cache
def versions() -> dict[str, str]:
    """bcid's code is among them, because a checkout changes while its version stays."""
    package = Path(bcid.__file__).parent
    code = sorted((path.relative_to(package).as_posix(), code_digest(path)) for path in package.rglob("*.py"))
    return {
        "bcid": version("bcid"),
        "bcid code": digest_of(code),
        "python": f"{sys.version_info.major}.{sys.version_info.minor}",
        **{name: import_module(name).__version__ for name in LIBRARIES},
        **{name: version(name) for name in READERS},
    }


def describe(pipeline: Pipeline) -> dict[str, Any]:
    """The settings, with each file that they name and each plugin's code by its digest."""
    plugins = [pipeline.extractor, pipeline.head, *filter(None, [pipeline.stopping_rule])]
    strategies = (pipeline.gate_strategy, pipeline.review_strategy)
    classes = [type(pipeline.paradigm), *(each.func for each in plugins), *map(type, strategies)]
    code: dict[str, str] = {}
    for module in {inspect.getmodule(each) for each in classes}:
        code |= _plugin_code(module, set())
    settings = pipeline.config.model_dump(exclude=WITHOUT_EFFECT) | {"paradigm": Path(pipeline.config.paradigm).name}
    arguments = [each.keywords for each in plugins]
    described = {"settings": settings, "plugin settings": arguments, "plugin code": sorted(code.values())}
    return json.loads(json.dumps(described, default=_content))


def _content(value: object) -> object:
    if not isinstance(value, Path):
        return repr(value)
    files = sorted(filter(Path.is_file, value.rglob("*"))) if value.is_dir() else [value]
    return {"name": value.name, "sha256": [file_digest(file) for file in files]}


def _plugin_code(module: ModuleType | None, seen: set[ModuleType]) -> Iterator[tuple[str, str]]:
    """A plugin's file and the lab's own modules that it imports. Of an installed package, also the version."""
    if module is None or module in seen or not (file := getattr(module, "__file__", None)):
        return
    package, is_plugin = module.__name__.partition(".")[0], not seen
    if package in ("bcid", *LIBRARIES, *sys.stdlib_module_names):
        return
    seen.add(module)
    is_installed = any(Path(file).is_relative_to(sysconfig.get_path(place)) for place in ("purelib", "platlib"))
    release = getattr(sys.modules.get(package), "__version__", "") if is_installed else ""
    yield file, f"{Path(file).name} {code_digest(Path(file))} {release}".strip()
    if is_plugin or not is_installed:
        for value in list(vars(module).values()):
            if inspect.ismodule(value) or inspect.isclass(value) or inspect.isfunction(value):
                yield from _plugin_code(inspect.getmodule(value), seen)
