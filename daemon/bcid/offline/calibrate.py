"""`bcid calibrate`: labelled recordings teach a stored profile, each trial once."""

from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from bcid.engine.pipeline import Pipeline
from bcid.errors import ConfigError
from bcid.offline.coverage import refuse_mistyped
from bcid.offline.passes import resolves
from bcid.offline.provenance import Sources
from bcid.offline.repeats import Repeat, find_repeats, index_files
from bcid.offline.runner import quiet_runner
from bcid.offline.script import Script
from bcid.protocol.events import TrialRejected
from bcid.storage.database import explained, in_memory
from bcid.storage.directory import Directory
from bcid.storage.store import Store
from bcid.worker.recovery import recover


@dataclass(frozen=True)
class PassedOver:
    """A recording's labelled trials that had been learned already."""

    path: Path
    n_repeated: int
    n_labelled: int
    n_disputed: int
    """They were learned with another class, which stands."""


@dataclass(frozen=True)
class Calibrated:
    store: str
    n_added: int
    n_labels: int
    rejections: Counter[str]
    passed_over: list[PassedOver]


def calibrate(pipeline: Pipeline, script: Script) -> Calibrated:
    """All or nothing: the profile is taught in memory, and then written in one transaction."""
    config, name = pipeline.config, pipeline.config.profile
    if name is None:
        raise ConfigError("profile: required, as calibrate teaches it; set it in the file or with --set profile=NAME")
    files = index_files(script, config)
    if sources := Sources.of_prior(config):
        sources.refuse_signal(script, files)
    with Directory(config.state_dir).open(name) as stored, closing(Store(in_memory(), stored.location)) as store:
        with explained(stored.location):
            recover(stored, pipeline, name)
            stored.connection.backup(store.connection)
        refuse_mistyped(script, config, known={trial["label"] for trial in store.labelled()})
        repeats, before = find_repeats(files, config, store, labelled_only=True), store.n_labels()
        rejections = _teach(pipeline, store, name, script.without(repeats))
        if n_added := store.n_labels() - before:
            with explained(stored.location):
                store.connection.backup(stored.connection)
        return Calibrated(stored.location, n_added, store.n_labels(), rejections, _passed_over(script, repeats))


def _teach(pipeline: Pipeline, store: Store, name: str, script: Script) -> Counter[str]:
    rejections: Counter[str] = Counter()
    runner = quiet_runner(pipeline, store, name, lasting=True)
    for event in runner.play(script.only(sorted({trial.file for trial in script.trials if trial.label}))):
        if isinstance(event, TrialRejected):
            rejections[event.reason] += 1
        elif answer := script.answers.get(resolves(event)):
            runner.command(answer)
    with store.transaction():
        store.update_session(runner.handler.key, ended=True)
    return rejections


def _passed_over(script: Script, repeats: dict[str, Repeat]) -> list[PassedOver]:
    found = []
    for file, path in enumerate(script.paths):
        labelled = [trial for trial in script.trials if trial.file == file and trial.label]
        disputes = [repeats[trial.trial_id].label != trial.label for trial in labelled if trial.trial_id in repeats]
        if disputes:
            found.append(PassedOver(path, len(disputes), len(labelled), sum(disputes)))
    return found
