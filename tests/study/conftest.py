import csv
import shutil
from pathlib import Path

import pytest
import tomli_w
from bcid.study import charts, provenance, workers
from support.commands import bcid
from support.signals import MOTOR, labels_for, write_recording


class InProcess:
    """In place of workers, whose start costs more than a test's work."""

    def __init__(self):
        self.done, self.instead = [], lambda task: task()

    def run(self, tasks):
        for key, task in tasks:
            result = self.instead(task)
            self.done.append((task.function.__name__, task.person.name))
            yield key, result

    def close(self):
        pass

    def evaluated(self):
        names, self.done = sorted(name for function, name in self.done if function == "run_budget"), []
        return names


@pytest.fixture(scope="session")
def _people(tmp_path_factory):
    """The class is hard to see in some trials, so that scores differ."""
    root = tmp_path_factory.mktemp("people")
    for seed, name in enumerate(("s1", "s2", "s10")):
        (root / name).mkdir()
        for day in (2, 10):
            cues = labels_for(4, seed + day)
            done = [None if (index + seed) % 3 == 0 else cue for index, cue in enumerate(cues)]
            markers = [(2.0 * (index + 1), cue[0].upper()) for index, cue in enumerate(cues)]
            write_recording(root / name / f"day{day}_raw.fif", done, 100 * seed + day, markers)
    return root


@pytest.fixture(autouse=True)
def _in_a_lab_folder(tmp_path, monkeypatch, _people):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(_people, "people")
    Path("c.toml").write_text(tomli_w.dumps(MOTOR))


@pytest.fixture
def one_day(_in_a_lab_folder):
    for path in Path("people").glob("*/day10*"):
        path.unlink()


@pytest.fixture
def without_charts(monkeypatch):
    for name in ("against_labels", "against_time", "each_person", "comparisons"):
        monkeypatch.setattr(charts, name, lambda *_: None)


@pytest.fixture
def pool(monkeypatch):
    pool = InProcess()
    monkeypatch.setattr(workers, "LocalWorkers", lambda *_: pool)
    yield pool
    provenance.code_digest.cache_clear()


@pytest.fixture
def study():
    """Runs the command on `people/*`, and gives the rows of its table."""

    def run(*options, people=None, out="out", code=0):
        run.output = bcid("study", "c.toml", *(people or Path("people").iterdir()), "--out", out, *options, code=code)
        if (table := Path(out, "results.csv")).exists():
            return list(csv.DictReader(table.read_text(encoding="utf-8").splitlines()))
        return None

    return run
