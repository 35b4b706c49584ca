"""Which recordings a prior was made from, kept as fingerprints, so that nobody is scored against their own data."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from bcid.arrays import NamedArrays
from bcid.config.schema import Config
from bcid.errors import InputError
from bcid.io.priors import read_prior, read_sources
from bcid.io.recorder.journal import JOURNAL
from bcid.offline.dataset import Dataset, recordings_in
from bcid.offline.repeats import Indexed
from bcid.preprocessing.fingerprints import Fingerprint, shared

MAX_BLOCKS = 256
"""How many a prior keeps of each recording's fingerprint."""
HASHED_BYTES = 1 << 20


class Sources:
    def __init__(self) -> None:
        self._fingerprints: list[Fingerprint] = []
        self._places: list[int] = []
        self._paths: list[Path] = []
        self._electrodes: tuple[str, ...] = ()

    @classmethod
    def of_prior(cls, config: Config) -> "Sources | None":
        """`None` for a prior that does not tell. Without a prior there are no sources."""
        sources = cls()
        if config.model.prior:
            if "blocks" not in (arrays := read_sources(config.model.prior)):
                return None
            blocks, times = (np.split(arrays[key], arrays["stops"][:-1]) for key in ("blocks", "times"))
            sources._fingerprints = [Fingerprint(*each) for each in zip(blocks, times, strict=True)]
            sources._places = arrays["places"].tolist()
            sources._electrodes = read_prior(config.model.prior).channels
        return sources

    def add_person(self, paths: Sequence[Path], files: Sequence[Indexed]) -> None:
        for path, file in zip(paths, files, strict=True):
            if (index := self.find_signal(file)) is not None:
                raise InputError(
                    f"{path}: it shares signal with {self._paths[index]}, so one person would count twice."
                    " Give each person's folder once"
                )
        for path, file in zip(paths, files, strict=True):
            self._fingerprints.append(file.fingerprint.thinned(MAX_BLOCKS))
            self._places.append(_place(path))
            self._paths.append(path)

    def arrays(self) -> NamedArrays:
        return {
            "blocks": np.concatenate([each.blocks for each in self._fingerprints]),
            "times": np.concatenate([each.times for each in self._fingerprints]),
            "stops": np.cumsum([len(each.times) for each in self._fingerprints]),
            "places": np.array(self._places, np.uint64),
        }

    def find_signal(self, file: Indexed) -> int | None:
        """The number of a source that shares signal with the file."""
        ours = file.fingerprint_on(self._electrodes or file.electrodes)
        return next((index for index, each in enumerate(self._fingerprints) if len(shared(each, ours)[0])), None)

    def refuse_signal(self, dataset: Dataset, files: Sequence[Indexed]) -> None:
        for path, file in zip(dataset.paths, files, strict=True):
            if self.find_signal(file) is not None:
                raise InputError(
                    f"{path}: the prior (model.prior) was made from this recording, and has seen its labels."
                    " Make a prior without this person's folder"
                )

    def refuse_folders(self, dataset: Dataset) -> None:
        """A folder is one person, also for the runs that were put into it after the prior was made."""
        folders = {folder: path for path in dataset.paths for folder in _folders_of(path)} if self._places else {}
        for folder, path in folders.items():
            if known := next((each for each in recordings_in(folder) if _place(each) in self._places), None):
                raise InputError(
                    f"{path}: the prior (model.prior) was made from this person's folder, with {known}."
                    " Make a prior without it. To try a prior from earlier days, give the new day its own folder"
                )


def _folders_of(path: Path) -> Iterator[Path]:
    folder = path.absolute().parent
    yield folder
    if (folder / JOURNAL).exists():
        yield folder.parent


def _place(path: Path) -> int:
    """Stands for a recording in a folder of this name. Without the recording, the name cannot be guessed from it."""
    digest = hashlib.sha256(bytes(Path(path.parent.resolve().name)))
    try:
        with (path / JOURNAL if path.is_dir() else path).open("rb") as file:
            digest.update(file.read(HASHED_BYTES))
        # A header file can be the same for everybody.
        for samples in filter(Path.is_file, (path.with_suffix(".eeg"), path.with_suffix(".fdt"))):
            with samples.open("rb") as file:
                digest.update(file.read(HASHED_BYTES))
    except OSError:
        return 0  # Somebody else's file, which no prior of this user's can come from.
    return int.from_bytes(digest.digest()[:8])


def refuse_own_prior(dataset: Dataset, files: list[Indexed], config: Config) -> bool:
    """False if the prior does not tell its sources."""
    if sources := Sources.of_prior(config):
        sources.refuse_signal(dataset, files)
        sources.refuse_folders(dataset)
    return sources is not None
