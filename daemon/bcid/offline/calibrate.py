"""`bcid calibrate`: labelled recordings teach a stored profile."""

import hashlib
from collections import Counter
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bcid.adapters.recordings import Recording
from bcid.adapters.store import Store
from bcid.adapters.store.database import explained, in_memory
from bcid.engine.recipe import Recipe
from bcid.errors import ConfigError
from bcid.offline.passes import resolves
from bcid.offline.rig import quiet_rig
from bcid.offline.script import Script
from bcid.profiles.directory import Directory
from bcid.protocol.events import TrialRejected


@dataclass(frozen=True)
class Calibrated:
    store: str
    n_added: int
    n_labels: int
    rejections: Counter[str]
    repeated: list[Path]
    """Recordings that the profile had learned before, and that were passed over."""


def calibrate(recipe: Recipe, script: Script) -> Calibrated:
    """All or nothing: the profile is taught in memory, and then written in one transaction."""
    name = recipe.config.profile
    if name is None:
        raise ConfigError("profile: required, as calibrate teaches it; set it in the file or with --set profile=NAME")
    rejections: Counter[str] = Counter()
    with Directory(recipe.config.state_dir).open(name) as stored, closing(Store(in_memory(), stored.location)) as store:
        with explained(stored.location):
            stored.connection.backup(store.connection)
        learned = store.fact("recordings", [])
        digests = [_digest(recording) for recording in script.recordings]
        new = [index for index, digest in enumerate(digests) if digest not in learned + digests[:index]]
        before = store.n_labels()
        if new:
            rig = quiet_rig(recipe, store, name, lasting=True)
            for event in rig.play(script.only(new)):
                if isinstance(event, TrialRejected):
                    rejections[event.reason] += 1
                elif answer := script.answers.get(resolves(event)):
                    rig.command(answer)
            with store.transaction():
                store.update_sitting(rig.profile.sitting_key, ended=True)
                store.set_facts(recordings=learned + [digests[index] for index in new])
            with explained(stored.location):
                store.connection.backup(stored.connection)
        repeated = [path for index, path in enumerate(script.paths) if index not in new]
        return Calibrated(stored.location, store.n_labels() - before, store.n_labels(), rejections, repeated)


def _digest(recording: Recording) -> str:
    return hashlib.sha256(np.ascontiguousarray(recording.data).data).hexdigest()
