"""What a marker asks for: a trial, or any of the commands that stimulus software can put in JSON."""

from collections import deque
from collections.abc import Collection, Mapping

from bcid.errors import Refusal
from bcid.preprocessing.markers import marker_key
from bcid.protocol.codec import parse_command, parse_object
from bcid.protocol.commands import AnnounceTrial, Command

MARKER_COMMANDS = ("trial", "selection", "finish", "cancel", "label")
"""Anyone on the network can send markers, so they cannot change the session or its mode."""
ECHO_SECONDS = 0.5
"""How far a program's marker may lie from the trigger that it sent with it."""
UNMATCHED_SECONDS = (3.0, 120.0)
"""An event of this age has waited long enough for its copy, and is still worth a notice."""


class Echoes:
    """Some amplifiers send each event twice: in a trigger channel, and on a marker stream. It is one trial."""

    def __init__(self) -> None:
        self._recent: dict[bool, deque[tuple[str, float]]] = {source: deque(maxlen=256) for source in (False, True)}

    def is_echo(self, text: str, onset: float, from_trigger: bool) -> bool:
        others, text = self._recent[not from_trigger], marker_key(text)
        for earlier in others:
            if earlier[0] == text and abs(earlier[1] - onset) <= ECHO_SECONDS:
                others.remove(earlier)
                return True
        self._recent[from_trigger].append((text, onset))
        return False

    def unmatched(self, trial_markers: Collection[str], now: float) -> list[str]:
        """The markers that have lately started trials from each source, with no copy from the other."""
        least, most = UNMATCHED_SECONDS
        ours, theirs = ({text for text, at in each if least < now - at < most} for each in self._recent.values())
        return sorted(ours & theirs & set(trial_markers))


def announced_trial(text: str, marker_classes: Mapping[str, str | None]) -> AnnounceTrial | None:
    try:
        command = marker_command(text, 0.0, marker_classes)
    except Refusal:
        return None
    return command if isinstance(command, AnnounceTrial) else None


def marker_command(text: str, onset: float, marker_classes: Mapping[str, str | None]) -> Command | None:
    """`None` for a marker that is meant for other software."""
    if (key := marker_key(text)) in marker_classes:
        return AnnounceTrial(onset=onset, label=marker_classes[key])
    if not text.lstrip().startswith("{"):
        return None
    try:
        body = parse_object(text)
    except Refusal:
        return None
    if body.get("type") not in MARKER_COMMANDS:
        return None
    return parse_command({**body, "onset": onset} if body["type"] == "trial" else body)
