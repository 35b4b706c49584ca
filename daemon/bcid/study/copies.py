"""Finds a recording that two people of a study share, also under another name or in another format."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from bcid.offline.repeats import Indexed
from bcid.preprocessing.fingerprints import Fingerprint, shared

FEW_BLOCKS = 32
"""Enough of a recording to find a copy of a tenth of it. Everybody is compared with everybody, so it is kept small."""
BATCH_BLOCKS = 1024


@dataclass(frozen=True)
class Sample:
    """Some blocks of a recording's fingerprint."""

    person: str
    name: str
    electrodes: tuple[str, ...]
    fingerprint: Fingerprint


def originals_of(file: Indexed, samples: Sequence[Sample], known: Collection[str]) -> dict[str, str]:
    """For each person who is not `known` yet, a recording of theirs that shares signal with the file."""
    found: dict[str, str] = {}
    for batch in _batches([each for each in samples if each.person not in known]):
        ours = file.fingerprint_on(batch[0].electrodes)
        theirs = [each.fingerprint for each in batch]
        joined = Fingerprint(
            np.concatenate([each.blocks for each in theirs]), np.hstack([each.times for each in theirs])
        )
        if len(shared(joined, ours)[0]):
            for each in batch:
                if each.person not in found and len(shared(each.fingerprint, ours)[0]):
                    found[each.person] = each.name
    return found


def _batches(samples: Sequence[Sample]) -> Iterator[list[Sample]]:
    """Of recordings with the same electrodes and frequencies. One search of many costs little more than one of one."""

    def kind(sample: Sample) -> tuple[tuple[str, ...], bytes]:
        return sample.electrodes, sample.fingerprint.blocks.any(axis=(0, 1)).tobytes()

    for _, group in groupby(sorted(samples, key=kind), kind):
        alike = list(group)
        size = max(1, BATCH_BLOCKS // max(1, *(len(each.fingerprint.times) for each in alike)))
        yield from (alike[first : first + size] for first in range(0, len(alike), size))
