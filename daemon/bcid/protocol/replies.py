"""What a reply holds beside `ok` and `id`. The schema is made from these, and a test holds a live daemon to it."""

from dataclasses import dataclass
from typing import Any, Literal

from bcid.protocol.events import LabelRequest, Status
from bcid.protocol.names import Mode

Effect = Literal[
    "learned", "held", "practice", "repeated", "unused", "skipped", "undone", "nothing", "discarded", "inferred"
]


@dataclass
class ClockReply:
    time: float


@dataclass
class SettingsReply:
    run: str
    paradigm: str
    roles: dict[str, str]
    stimuli: dict[str, Any]
    window: tuple[float, float]
    earliest: float | None
    every: float | None
    max_trials: int


@dataclass
class Health:
    state: str
    rms: float | None
    hum: float | None


@dataclass
class SignalReply:
    end: float
    rate: float
    channels: list[str]
    positions: list[tuple[float, float] | None]
    microvolts: list[list[float | None]]
    health: dict[str, Health]


@dataclass
class ListedProfile:
    name: str
    last_used: float


@dataclass
class ProfilesReply:
    profiles: list[ListedProfile]


@dataclass
class ReloadReply:
    file: str
    needs_restart: list[str]
    overridden: list[str]


@dataclass
class SessionReply:
    profile: str
    session: str
    n_labels: int
    created: bool


@dataclass
class ModeReply:
    mode: Mode


@dataclass
class TrialReply:
    trial_id: str
    session: str


@dataclass
class SelectionReply:
    selection_id: str
    session: str


@dataclass
class EmptyReply:
    pass


@dataclass
class LabelReply:
    n_labels: int
    profile: str
    session: str
    effect: Effect


@dataclass
class TextsReply:
    texts: list[str]


@dataclass
class PendingReply:
    requests: list[LabelRequest]


@dataclass
class SuggestReply:
    trial_ids: list[str]
    scores: list[float | None]


@dataclass
class QueuedTrial:
    trial_id: str
    onset: float
    score: float | None
    proba: dict[str, float]


@dataclass
class ReviewReply:
    round: int
    trials: list[QueuedTrial]


@dataclass
class Error:
    code: str
    message: str


@dataclass
class ErrorReply:
    error: Error


REPLIES: dict[str, type] = {
    "status": Status,
    "settings": SettingsReply,
    "clock": ClockReply,
    "signal": SignalReply,
    "profiles": ProfilesReply,
    "reload": ReloadReply,
    "session": SessionReply,
    "mode": ModeReply,
    "trial": TrialReply,
    "selection": SelectionReply,
    **dict.fromkeys(("finish", "cancel", "save_text", "mute"), EmptyReply),
    **dict.fromkeys(("label", "skip", "undo", "discard", "infer"), LabelReply),
    "texts": TextsReply,
    "pending": PendingReply,
    "suggest": SuggestReply,
    "review": ReviewReply,
}
"""By the type of the command that it answers."""
