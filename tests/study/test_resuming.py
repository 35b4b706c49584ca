import hashlib
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest
from bcid.study import provenance, stages, tasks
from bcid.study.folder import open_folder
from support.commands import bcid
from support.signals import labels_for, write_recording

pytestmark = pytest.mark.usefixtures("pool", "without_charts", "one_day")
ONE = ["people/s1"]
PLUGIN = """
from bcid.paradigms.motor_imagery.features import MotorImagery
from lab_constants import gain

class Mine(MotorImagery):
    pass
"""


@pytest.fixture
def study(study):
    """Without labels, a pass costs the least."""

    def run(*options, **others):
        rows = study("--labels", "0", *options, **others)
        run.output = study.output
        return rows

    return run


def test_an_interrupted_study_goes_on_and_repairs_its_checkpoints(study, pool):
    whole = study(out="whole")
    pool.evaluated()

    def interrupt(task):
        if task.function is tasks.run_budget and task.person.name == "s10":
            raise KeyboardInterrupt
        return task()

    pool.instead = interrupt
    assert study(code=130) is None and pool.evaluated() == ["s1", "s2"]
    pool.instead = lambda task: task()
    assert study() == whole and pool.evaluated() == ["s10"]
    for number, path in enumerate(Path("out").glob("*/*.npz")):
        data = path.read_bytes()
        path.write_bytes([data[:-30], b"", data.replace(b'"values"', b'"va1ues"')][number % 3])
    assert study() == whole and len(pool.evaluated()) == 3 and not Path("out/earlier").exists()


def test_only_what_a_change_touches_is_done_again(study, pool, monkeypatch):
    first = study(people=ONE)
    assert study(people=[*ONE, "people/s2", "out"])[0] == first[0] and pool.evaluated() == ["s1", "s2"]
    assert Path("out/earlier/1/results.csv").read_text().count("\n") == 2
    (path := Path("people/s1/day2_raw.fif")).unlink()
    write_recording(path, labels_for(4), seed=55)
    assert study(people=[*ONE, "people/s2"])[0] != first[0] and pool.evaluated() == ["s1"]
    record = json.loads(Path("out/study.json").read_text())
    assert record["people"][0]["sha256"][path.name] == hashlib.sha256(path.read_bytes()).hexdigest()
    study("--set", "log.level=error", people=ONE)
    assert not pool.evaluated()
    study("--set", "trial.stop=0.9", people=ONE)
    study("--holdout", "0.75", people=ONE)
    for module in (stages, tasks):
        monkeypatch.setattr(module, "versions", lambda: provenance.versions() | {"bcid code": "other"})
    study(people=ONE)
    assert pool.evaluated() == ["s1"] * 3


def test_a_changed_prior_or_plugin_is_noticed(study, pool, monkeypatch, tmp_path):
    losses = set()
    for other in ("people/s2", "people/s10"):
        bcid("prior", "c.toml", other, "--out", "p.npz")
        losses.add(study("--prior", "p.npz", people=ONE)[0]["log_loss"])
    assert len(losses) == 2 and "was made from" in study("--prior", "p.npz", people=[other], code=65)[0]["note"]
    pool.evaluated()
    monkeypatch.syspath_prepend(tmp_path)
    Path("mine.py").write_text(PLUGIN)
    Path("lab_constants.py").write_text("def gain(): return 1")
    for changed in ("notes.txt", "mine.py", "lab_constants.py", "notes.txt"):
        with Path(changed).open("a") as file:
            file.write("\n# Changed")
        provenance.code_digest.cache_clear()  # As in a new process.
        study("--set", "features.extractor=mine.py", people=ONE)
    assert pool.evaluated() == ["s1"] * 3


def test_a_folder_with_other_files_or_a_running_study_is_left_alone(study):
    Path("thesis").mkdir()
    Path("thesis/report.html").write_text("mine")
    study(out="thesis", code=65)
    assert [path.read_text() for path in Path("thesis").iterdir()] == ["mine"]
    with open_folder(Path("out")):
        study(code=1)
    assert "another study is running" in study.output


def test_a_worker_that_differs_stops_the_study(study, pool):
    def without_files(task):
        shutil.rmtree("people/s1")
        return task()

    for instead, message in (
        (lambda task: replace(task, versions=task.versions | {"bcid": "0.0.1"})(), "this study began with 0.0.1"),
        (lambda task: replace(task, setting=replace(task.setting, description={}))(), "another plugin"),
        (without_files, "cannot read it"),
    ):
        pool.instead = instead
        assert study(people=ONE, code=1) is None and message in study.output
