"""`bcid prior`: what other people's, or other days', recordings teach before the first label."""

from collections.abc import Iterable
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcid.adapters.recorder.journal import JOURNAL
from bcid.arrays import Floats, Ints
from bcid.engine import jobs
from bcid.engine.recipe import Prior, Recipe
from bcid.errors import ConfigError, InputError
from bcid.features.base import Extractor
from bcid.offline.rig import quiet_rig
from bcid.offline.script import Script, read_script

SIDECARS = (
    ".eeg", ".vmrk", ".stamps", ".fdt", ".json", ".jsonl", ".txt", ".md", ".tsv", ".toml", ".sqlite", ".log", ".ini",
    ".db",
)  # fmt: skip
"""Files that lie beside recordings and are none themselves."""


def learn_prior(recipe: Recipe, folders: Iterable[Path]) -> tuple[Prior, int]:
    """The prior, and how many trials it was learned from."""
    recipe = replace(recipe, prior=None)
    config, people = recipe.config, []
    first: Extractor | None = None
    for folder in folders:
        extractor, summaries, y = _summarize(recipe, read_script(config, _recordings_in(folder)))
        first = first or extractor
        if (extractor.layout.channels, extractor.layout.rate) != (first.layout.channels, first.layout.rate):
            raise InputError(f"{folder}: its channels or rate differ from the first folder's; see stream.channels")
        if missing := [name for index, name in enumerate(recipe.classes) if index not in y]:
            raise InputError(f"{folder}: it has no usable trial of the class {missing[0]!r}")
        people.append((summaries, y))
    assert first
    try:
        arrays = first.learn_prior(people)
    except NotImplementedError:
        raise ConfigError(f"features.extractor: {config.features.extractor!r} cannot learn a prior") from None
    window, frequencies = (config.trial.start, config.trial.stop), config.ssvep.frequencies
    prior = Prior(config.features.extractor, recipe.classes, frequencies, first.layout.channels, window, arrays)
    return prior, sum(len(y) for _, y in people)


def _recordings_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        raise InputError(f"{folder}: not a folder; give one folder of recordings a person or day")
    files = sorted(path for path in folder.glob("[!.]*") if path.is_file() and path.suffix.lower() not in SIDECARS)
    files += sorted(path.parent for path in folder.glob(f"*/{JOURNAL}"))
    if not files:
        raise InputError(f"{folder}: holds no recordings")
    return files


def _summarize(recipe: Recipe, script: Script) -> tuple[Extractor, list[Floats], Ints]:
    known = {trial.trial_id: recipe.classes.index(trial.label) for trial in script.trials if trial.label}
    seen: list[jobs.Job] = []
    with closing(quiet_rig(recipe)) as rig:
        rig.on_job = seen.append
        for _ in rig.play(script):
            pass
        assert rig.engine.sitting.decoder
    trials = [job.trial for job in seen if isinstance(job, jobs.StoreTrial) and job.trial.trial_id in known]
    y = np.array([known[trial.trial_id] for trial in trials], dtype=np.intp)
    return rig.engine.sitting.decoder.extractor, [trial.summary for trial in trials], y
