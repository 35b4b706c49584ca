"""The systemd unit, fitted to the Python environment that is running."""

import os
import re
import site
import stat
import sys
from collections.abc import Iterator, Sequence
from importlib.resources import files
from pathlib import Path

from bcid.errors import BcidError
from bcid.resources import read_resource
from bcid.storage.paths import UNIT

SYSTEM_ONLY = "\n# The rest needs the system's service manager.\n"
PATH_VARIABLES = ("LSLAPICFG", "PYLSL_LIB", "PYTHONPATH")
ROOTS_HOME = Path("/root")
HOMES = (Path("/home"), ROOTS_HOME, Path("/run/user"))
HIDDEN = (*HOMES, Path("/tmp"), Path("/var/tmp"))
"""What `ProtectHome` and `PrivateTmp` hide."""
EMPTIED_AT_BOOT = tuple(map(Path, ("/tmp", "/run", "/dev/shm")))
MOUNTED_BY_OTHERS = tuple(map(Path, ("/run/media", "/run/user")))


def system_unit(configs: Path, account: str, shared: Sequence[Path]) -> str:
    """`shared` are further folders that the service may read and write."""
    text, hidden = read_resource(f"systemd/{UNIT}").replace("User=bcid", f"User={account}"), _hidden_parts()
    if any(path.is_relative_to(ROOTS_HOME) for path in (*hidden, *shared)):
        # This hides as much, but the empty /root that ProtectHome leaves can be entered by root alone.
        text = text.replace("ProtectHome=tmpfs", "TemporaryFileSystem=" + " ".join(f"{home}:ro" for home in HOMES))
    # A start waits for a folder's disk. Without the folder it fails once, by name, and is not tried again for ever.
    needs = "".join(
        f"RequiresMountsFor={_quoted(str(path))}\nAssertPathIsDirectory={str(path).replace('%', '%%')}/\n"
        for path in shared
    )
    lines = [
        *_environment({}),
        *(f"BindReadOnlyPaths={_quoted(f'-{path}')}" for path in hidden),
        *(f"BindPaths={_quoted(str(path))}" for path in shared),
    ]
    return _fitted(configs, lines, text.replace("\n[Install]", f"{needs}\n[Install]"))


def folders_to_make_at_boot(shared: Sequence[Path]) -> str:
    """The lines of a tmpfiles.d file that bring back those shared folders that a boot removes, as they are now."""
    lines = []
    for path in shared:
        if not set(path.parents).isdisjoint(EMPTIED_AT_BOOT) and set(path.parents).isdisjoint(MOUNTED_BY_OTHERS):
            found = path.stat()
            lines.append(f"d {_quoted(str(path))} {stat.S_IMODE(found.st_mode):04o} {found.st_uid} {found.st_gid}\n")
    return "".join(lines)


def user_unit(configs: Path, state: Path) -> str:
    text = read_resource(f"systemd/{UNIT}").partition(SYSTEM_ONLY)[0].replace("multi-user.target", "default.target")
    # A user's manager has no such target.
    text = re.sub(r"(?m)^.*(network-online|network interfaces).*\n", "", text)
    # Before systemd 254, a user's StateDirectory lies among the configuration, where the shell would not look.
    return _fitted(configs, _environment({"STATE_DIRECTORY": str(state)}), text)


def _fitted(configs: Path, lines: list[str], text: str) -> str:
    python = _quoted(sys.executable)
    if re.search(r"""["'\\]""", sys.executable):
        # systemd takes these characters in an argument, but not in the program's own path.
        python = f"""/bin/sh -c 'exec "$0" "$@"' {python}"""
    # The colon keeps a `$` in a path from being read as a variable.
    start = f'ExecStart=:{python} -P -m bcid run {_quoted(str(configs))[:-1]}/%i.toml"'
    return re.sub(r"(?m)^ExecStart=.*", lambda _: start, text) + "".join(f"{line}\n" for line in lines)


def _environment(variables: dict[str, str]) -> list[str]:
    inherited = {name: os.pathsep.join(map(str, paths)) for name in PATH_VARIABLES if (paths := _paths_in(name))}
    if site.getusersitepackages() in sys.path:
        inherited["PYTHONUSERBASE"] = site.getuserbase()
    return [f"Environment={_quoted(f'{name}={value}')}" for name, value in (inherited | variables).items()]


def _paths_in(variable: str) -> list[Path]:
    return [Path(part).absolute() for part in os.environ.get(variable, "").split(os.pathsep) if part]


def _hidden_parts() -> list[Path]:
    """The parts of this environment that the sandbox must let through."""
    package = Path(str(files("bcid")))
    # Python puts the script's folder or the working directory first, and the service imports from neither.
    imported = sys.path if sys.flags.safe_path else sys.path[1:]
    needed = [*map(Path, (sys.prefix, sys.base_prefix, sys.executable, *imported)), package]
    needed += [path for name in PATH_VARIABLES for path in _paths_in(name)]
    reached = {step for path in needed if path.exists() for step in _through_links(path)}
    hidden = {path for path in reached if any(folder in path.parents for folder in HIDDEN)}
    return sorted(path for path in hidden if hidden.isdisjoint(path.parents))


def _through_links(path: Path) -> Iterator[Path]:
    yield path
    yield path.resolve()
    if path.is_symlink():
        yield from _through_links(Path(os.path.normpath(path.parent / path.readlink())))


def _quoted(text: str) -> str:
    if not text.isprintable():
        raise BcidError(f"a unit cannot name {text!r}, which holds an unprintable character; move it elsewhere")
    return '"' + re.sub(r'(["\\])', r"\\\1", text).replace("%", "%%") + '"'
