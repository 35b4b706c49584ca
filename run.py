"""Usage: python run.py demo|test|lint|docs

Installs bcid into .venv beside this file, if that is not done yet, and runs the task there.
"""

import os
import shutil
import subprocess
import sys
import venv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent
VENV = ROOT / ".venv"
BIN = VENV / ("Scripts" if sys.platform == "win32" else "bin")


def install(for_development: bool) -> None:
    stamps = [VENV / ".installed", *[VENV / ".installed-dev"] * for_development]
    if stamps[-1].exists() and stamps[-1].stat().st_mtime >= (ROOT / "pyproject.toml").stat().st_mtime:
        return
    if not any(BIN.glob("pip*")):
        venv.create(VENV, with_pip=True, symlinks=sys.platform != "win32")
    run("python", "-m", "pip", "install", "--quiet", "--editable", ".[dev]" if for_development else ".")
    for stamp in stamps:
        stamp.touch()


def run(program: str, *arguments: str, into: str = "") -> None:
    print(program, *arguments, flush=True)
    if not into:
        subprocess.run([BIN / program, *arguments], cwd=ROOT, check=True)
    else:
        text = subprocess.check_output([BIN / program, *arguments], cwd=ROOT, encoding="utf-8")
        (ROOT / into).write_bytes(text.encode())


def demo() -> None:
    run("bcid", "demo")


def test() -> None:
    os.environ["PYTHONUTF8"] = "1"
    # Or each of the tests' many processes would compile the source again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    run("pytest", "-q", "-n", "4", "--dist", "worksteal")


def lint() -> None:
    run("ruff", "check", ".")
    run("ruff", "format", "--check", ".")
    with ThreadPoolExecutor() as pool:
        list(pool.map(check_types, ("linux", "win32", "darwin")))
    run("lint-imports")


def check_types(system: str) -> None:
    run("mypy", "--platform", system, "--cache-dir", f".mypy_cache/{system}")


def docs() -> None:
    run("python", "-X", "utf8", "-m", "bcid.config.reference", into="docs/configuration.md")
    run("python", "-X", "utf8", "-m", "bcid.protocol.schema", into="docs/protocol.schema.json")
    # Copies, because a checkout on Windows has no symbolic links.
    for preset in ROOT.glob("daemon/bcid/paradigms/*/preset.toml"):
        shutil.copyfile(preset, ROOT / "configs" / f"{preset.parent.name}.toml")
    shutil.copytree(ROOT / "daemon/bcid/systemd", ROOT / "systemd", dirs_exist_ok=True)


if __name__ == "__main__":
    tasks = {task.__name__: task for task in (demo, test, lint, docs)}
    if len(sys.argv) != 2 or sys.argv[1] not in tasks:
        sys.exit(__doc__)
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"bcid needs Python 3.11 or newer, and this is {sys.version.split()[0]}")
    try:
        install(for_development=sys.argv[1] in ("test", "lint"))
        tasks[sys.argv[1]]()
    except subprocess.CalledProcessError as failed:
        sys.exit(failed.returncode)
    except KeyboardInterrupt:
        sys.exit(130)
