import pickle
import subprocess
import sys

import pytest
from bcid.config.plugins import build, resolve
from bcid.errors import ConfigError

RULE = """
from __future__ import annotations
from pathlib import Path
from typing import Literal
from pydantic import PositiveInt
from bcid.active_learning.stopping import PosteriorStability

class Rule:
    def __init__(self, n_classes, size: PositiveInt, kind: Literal["a", "b"] = "a",
                 file: Path | None = None, gain: float = 1):
        self.given = n_classes, size, kind, file
    def check(self, snapshot, X): ...
"""


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rule.py").write_text(RULE)
    (tmp_path / "two.py").write_text(RULE + "class Other(Rule): pass")
    (tmp_path / "empty.py").write_text("")
    (tmp_path / "faulty.py").write_text("import a_package_that_is_absent")
    (tmp_path / "exits.py").write_text("raise SystemExit(3)")
    return tmp_path


def test_settings_are_converted_and_only_wanted_offers_passed(folder):
    rule = build(resolve("stopping", "rule.py", {"size": "3", "file": "m.bin"}, folder), n_classes=4, layout=None)
    assert rule.given == (4, 3, "a", folder.resolve() / "m.bin")
    assert resolve("stopping", "two.py:Other", {"size": 1}, folder).func.__name__ == "Other"
    assert build(resolve("stopping", "kappa_average", {"kappa": 0.9}, folder), n_classes=3).num_classes == 3


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("rule.py", {"size": 1, "sise": 1}, "no setting 'sise'. Its settings: size, kind, file, gain"),
        ("rule.py", {"size": 1, "n_classes": 2}, "no setting 'n_classes'"),
        ("rule.py", {}, "needs the setting 'size'"),
        ("rule.py", {"size": 0}, "'size': Input should be greater than 0"),
        ("rule.py", {"size": 1, "kind": "c"}, "'kind': Input should be 'a' or 'b'"),
        ("rule.py", {"size": 1, "gain": float("nan")}, "'gain': Input should be a finite"),
        ("two.py", {}, "Rule, Other"),
        ("rule.py:Missing", {}, "Name one of"),
        ("empty.py", {}, "no class with a method check"),
        ("absent.py", {}, "does not exist"),
        ("faulty.py", {}, "a_package_that_is_absent"),
        ("exits.py", {}, "SystemExit"),
        ("soon", {}, "Choose from posterior_stability"),
    ],
)
def test_errors_name_the_key_and_what_it_allows(folder, name, settings, message):
    for _ in range(2):
        with pytest.raises(ConfigError, match=message):
            resolve("stopping", name, settings, folder)


def test_a_constructor_that_refuses_is_a_configuration_error(folder):
    with pytest.raises(ConfigError, match="needs two classes"):
        build(resolve("stopping", "delta_f_score", {}, folder), n_classes=3)


def test_an_installed_package_is_found_by_entry_point(folder, monkeypatch):
    (folder / "lab_rules.py").write_text(RULE)
    (metadata := folder / "lab_rules-1.0.dist-info").mkdir()
    (metadata / "METADATA").write_text("Name: lab-rules\nVersion: 1.0\n")
    (metadata / "entry_points.txt").write_text("[bcid.stopping]\nours = lab_rules:Rule\nbroken = absent:Rule\n")
    monkeypatch.syspath_prepend(folder)
    assert resolve("stopping", "ours", {"size": 2}, folder).func.__module__ == "lab_rules"
    with pytest.raises(ConfigError, match="broken, ours"):
        resolve("stopping", "theirs", {}, folder)


def test_a_file_plugin_crosses_to_another_process(folder):
    rule = build(resolve("stopping", "rule.py", {"size": 3}, folder), n_classes=2)
    script = (
        "import pathlib, pickle, sys; from bcid.config.plugins import resolve;"
        "resolve('stopping', 'rule.py', {'size': 1}, pathlib.Path()); print(pickle.load(sys.stdin.buffer).given[1])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(rule), cwd=folder) == b"3\n"
