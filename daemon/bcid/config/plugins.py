"""Finds a paradigm, feature extractor, head, strategy or stopping rule by name, and validates its settings."""

import hashlib
import importlib.util
import inspect
import pkgutil
import sys
from collections.abc import Mapping
from functools import partial
from importlib.metadata import entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, get_type_hints

from pydantic import ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from bcid.active_learning.queries import STRATEGIES
from bcid.active_learning.stopping import STOPPING_RULES
from bcid.errors import ConfigError
from bcid.heads import HEADS
from bcid.paradigms import PARADIGMS
from bcid.paradigms.base import Paradigm

BUILT_IN: dict[str, Mapping[str, Any]] = {
    "paradigms": {name: f"bcid.paradigms.{name}" for name in PARADIGMS},
    "features": {name: f"bcid.paradigms.{name}" for name in PARADIGMS},
    "heads": HEADS,
    "strategies": STRATEGIES,
    "stopping": STOPPING_RULES,
}
OFFERED = frozenset({"layout", "prior", "belief", "n_classes", "num_classes"})
"""Constructor parameters that the engine fills. `num_classes` is the stopping rules' spelling of `n_classes`."""

_MARKS = {
    "paradigms": ("selector",),
    "features": ("summarize",),
    "heads": ("snapshot",),
    "strategies": ("score", "rank"),
    "stopping": ("check",),
}
"""A class is a plugin of a kind if it has one of these methods."""
_sources: dict[Path, bytes] = {}
"""Each plugin file as it was loaded."""


def find_paradigm(name: str, base_dir: Path = Path()) -> type[Paradigm]:
    return _checked("paradigms", name, base_dir)[0]


def resolve(kind: str, name: str, settings: Mapping[str, Any], base_dir: Path, plugin: Any = None) -> partial[Any]:
    """The plugin's class with its validated settings bound.

    `name` is a built-in, an entry point in the group `bcid.<kind>`, or "file.py" or "file.py:Class" under `base_dir`.
    It is not looked up if `plugin` is given.
    """
    plugin, hints = _checked(kind, name, base_dir, plugin)
    where = f"The {kind} plugin {name!r}"
    parameters = {key: each for key, each in _parameters(plugin).items() if key not in OFFERED}
    for key in settings:
        if key not in parameters:
            raise ConfigError(f"{where} has no setting {key!r}. Its settings: {', '.join(parameters) or 'none'}.")
    for key, parameter in parameters.items():
        if parameter.default is parameter.empty and key not in settings:
            raise ConfigError(f"{where} needs the setting {key!r}.")
    valid = {key: _validate(f"{where}, setting {key!r}", hints.get(key, Any), value) for key, value in settings.items()}
    return partial(plugin, **{key: _anchor(value, base_dir) for key, value in valid.items()})


def build(plugin: partial[Any], **offered: Any) -> Any:
    """An instance, given those of the offered arguments that its constructor takes."""
    if "n_classes" in offered:
        offered["num_classes"] = offered["n_classes"]
    taken = _parameters(plugin.func)
    try:
        return plugin(**{key: value for key, value in offered.items() if key in taken})
    except ConfigError:
        raise
    except Exception as error:
        raise ConfigError(f"The plugin {plugin.func.__name__} could not start: {error}") from error


def takes(plugin: partial[Any], parameter: str) -> bool:
    return parameter in _parameters(plugin.func)


def edited_files() -> list[Path]:
    """The plugin files that have changed since this process loaded them, which it does only once."""
    return [path for path, source in _sources.items() if path.is_file() and path.read_bytes() != source]


def _checked(kind: str, name: str, base_dir: Path, plugin: Any = None) -> tuple[Any, dict[str, Any]]:
    """The class, and its constructor's annotations."""
    try:
        plugin = plugin or _find(kind, name, base_dir)
        if not _is_plugin(plugin, kind):
            raise ConfigError(f"The {kind} plugin {name!r} is not a class with a method {' or '.join(_MARKS[kind])}.")
        return plugin, get_type_hints(plugin.__init__, include_extras=True)
    except ConfigError:
        raise
    except (Exception, SystemExit) as error:
        raise ConfigError(f"The {kind} plugin {name!r} failed to load: {type(error).__name__}: {error}") from error


def _find(kind: str, name: str, base_dir: Path) -> Any:
    if found := BUILT_IN[kind].get(name.lower()):
        found = pkgutil.resolve_name(found) if isinstance(found, str) else found
        found = _class_in(found, "", "paradigms") if inspect.ismodule(found) else found
        return found.extractor_class() if kind == "features" else found
    file, _, class_name = (name, "", "") if name.endswith(".py") else name.rpartition(":")
    if file.endswith(".py"):
        return _class_in(_load(_anchor(Path(file), base_dir)), class_name, kind)
    installed = entry_points(group=f"bcid.{kind}")
    if name in installed.names:
        return installed[name].load()
    known = ", ".join([*BUILT_IN[kind], *sorted(installed.names)])
    raise ConfigError(f"There is no {kind} plugin {name!r}. Choose from {known}, or name a file: 'my_plugin.py'.")


def _load(path: Path) -> ModuleType:
    # The name depends on the path alone, so that another process can unpickle the file's classes.
    name = f"bcid_plugin_{hashlib.sha256(bytes(path)).hexdigest()[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if not path.is_file() or spec is None or spec.loader is None:
            raise ConfigError(f"The plugin file {path} does not exist.")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
        _sources[path] = path.read_bytes()
    return sys.modules[name]


def _class_in(module: ModuleType, class_name: str, kind: str) -> Any:
    found = {name: each for name, each in vars(module).items() if _is_plugin(each, kind)}
    own = [name for name, each in found.items() if each.__module__ == module.__name__ and not name.startswith("_")]
    if class_name in found:
        return found[class_name]
    if not class_name and len(own) == 1:
        return found[own[0]]
    if not own:
        raise ConfigError(f"{module.__file__} defines no class with a method {' or '.join(_MARKS[kind])}.")
    raise ConfigError(f"Name one of the {kind} plugins in {module.__file__}, as 'file.py:Class': {', '.join(own)}.")


def _is_plugin(candidate: Any, kind: str) -> bool:
    concrete = inspect.isclass(candidate) and not inspect.isabstract(candidate)
    return concrete and any(hasattr(candidate, method) for method in _MARKS[kind])


def _parameters(plugin: Any) -> dict[str, inspect.Parameter]:
    parameters = inspect.signature(plugin).parameters
    return {key: each for key, each in parameters.items() if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)}


def _validate(where: str, annotation: Any, value: Any) -> Any:
    try:
        # Inside a list, the configuration is accepted whether or not the annotation brings one of its own.
        adapter = TypeAdapter(list[annotation], config=ConfigDict(allow_inf_nan=False, extra="forbid"))
        return adapter.validate_python([value])[0]
    except ValidationError as error:
        allowed = "; ".join(dict.fromkeys(each["msg"] for each in error.errors()))
        raise ConfigError(f"{where}: {allowed} (got {value!r}).") from error
    except PydanticUserError as error:
        raise ConfigError(f"{where} has a type that a configuration cannot give: {annotation}.") from error


def _anchor(value: Any, base_dir: Path) -> Any:
    if type(value) in (list, tuple):
        return type(value)(_anchor(each, base_dir) for each in value)
    return (base_dir / value.expanduser()).resolve() if isinstance(value, Path) else value
