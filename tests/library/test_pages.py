"""The examples in the library's and the plugins' pages."""

import re
import tomllib
from pathlib import Path

import pytest
from bcid.contracts import check_plugin
from support import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["library.md", "plugins.md"])
def test_the_examples_run_in_order(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples, names = blocks(page, "python"), {}
    assert len(examples) > 3
    for example in examples:
        if file := re.match(r"# (\w+\.py)\n", example):
            Path(file[1]).write_text(example)
        else:
            exec(compile(example, page, "exec"), names)


def test_the_paradigm_of_the_manual_keeps_its_contract(tmp_path):
    (tmp_path / "alpha.py").write_text(next(each for each in blocks("plugins.md", "python") if "# alpha.py" in each))
    (tmp_path / "preset.toml").write_text(blocks("plugins.md", "toml")[1])
    check_plugin("paradigms", "alpha.py", {"peak": 9.5}, tmp_path)


def test_the_configuration_example_names_working_plugins():
    config = tomllib.loads(blocks("plugins.md", "toml")[0])
    for kind, key in (("features", "extractor"), ("stopping", "rule")):
        check_plugin(kind, config[kind][key], config[kind]["settings"], ROOT)
