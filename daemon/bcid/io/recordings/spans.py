"""Annotations that speak of the signal itself: bad spans, and places where the recording was broken off.

Both become gaps in the stamps. So no window spans one, whether the recording is evaluated or replayed.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bcid.io.recordings.recording import JOIN_SECONDS, Annotation, Recording, Wanted

_BREAK = re.compile(r"(comment/)?(new segment|dc correction)/?.*|(comment/)?((bad|edge)[ _])?boundary", re.IGNORECASE)
"""BrainVision's, EEGLAB's and MNE's names for a join between two stretches of signal."""
_BAD = re.compile(r"(Comment/)?(?i:bad)(?![a-z]).*", re.DOTALL)
"""MNE exports an annotation to BrainVision as a comment."""
FILLED_PAUSE = "BAD_ACQ_SKIP"
"""MNE fills a pause in the recording with made-up samples."""
SHORTEST_GAP = (3, 0.02)
"""In samples and in seconds. The sample clock would take a shorter one for jitter."""


def annotated(recording: Recording, annotations: Sequence[Annotation]) -> Recording:
    """With these in place of its markers."""
    spans = [each for each in annotations if _BREAK.fullmatch(each.text) or _BAD.fullmatch(each.text)]
    markers = [(each.onset, each.text) for each in annotations]
    return replace(recording, markers=markers, spans=(*recording.spans, *spans))


def is_marked_bad(span: Annotation) -> bool:
    return not span.text.endswith(FILLED_PAUSE) and not _BREAK.fullmatch(span.text)


def with_gaps(recording: Recording, wanted: Wanted | None) -> Recording:
    spans = [span for span in recording.spans if not (wanted and wanted(span.text))]
    if not spans:
        return replace(recording, spans=())
    stamps, period = recording.stamps, np.median(np.diff(recording.stamps[:1000])).item()
    kept, joins = np.ones(len(stamps), np.bool_), set()
    for onset, duration, text in spans:
        # EEGLAB puts a boundary halfway between two samples, and the others on the second.
        first = stamps.searchsorted(onset - period / 4).item()
        if not _BREAK.fullmatch(text):
            length = max(duration, SHORTEST_GAP[0] * period, SHORTEST_GAP[1])
            kept[first : stamps.searchsorted(onset + length - period / 4)] = False
        elif 0 < first < len(stamps):
            joins.add(stamps.item(first) - period / 2)
    ordered = np.array(sorted(joins))

    def moved(time: float) -> float:
        return time + JOIN_SECONDS * ordered.searchsorted(time).item()

    return replace(
        recording,
        data=recording.data if kept.all() else recording.data[kept],
        stamps=(stamps + JOIN_SECONDS * ordered.searchsorted(stamps))[kept],
        markers=[(moved(onset), text) for onset, text in recording.markers],
        spans=tuple(span._replace(onset=moved(span.onset)) for span in spans),
        joins=tuple(moved(join) + JOIN_SECONDS for join in ordered.tolist()),
    )
