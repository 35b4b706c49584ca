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
    """Ask again when the `run` of the events changes."""
    paradigm: str
    roles: dict[str, str]
    stimuli: dict[str, Any]
    """The paradigm's own table of the configuration, which describes its stimuli."""
    window: tuple[float, float]
    """`trial.start` and `trial.stop`."""
    earliest: float | None
    """`trial.earliest`."""
    every: float | None
    """`trial.every`."""
    max_trials: int
    """`selection.max_trials`."""


@dataclass
class Health:
    state: str
    rms: float | None
    hum: float | None


@dataclass
class SignalReply:
    end: float
    """The time of the last sample."""
    rate: float
    channels: list[str]
    positions: list[tuple[float, float] | None]
    """Where to draw each electrode on a map of the head."""
    microvolts: list[list[float | None]]
    """One list of filtered samples for each channel."""
    health: dict[str, Health]
    """Each electrode's state, amplitude and mains hum."""


@dataclass
class ListedProfile:
    name: str
    last_used: float
    """In Unix time."""


@dataclass
class ProfilesReply:
    profiles: list[ListedProfile]
    """The most recently used comes first."""


@dataclass
class ReloadReply:
    file: str
    """The daemon's own configuration file, which it has read again."""
    needs_restart: list[str]
    """The changed settings that take effect only after a restart."""
    overridden: list[str]
    """The settings that `bcid run --set` has fixed."""


@dataclass
class SessionReply:
    profile: str
    session: str
    n_labels: int
    created: bool
    """Whether the profile is new."""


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
    """`learned`: the label is stored and learned. `held`: it is stored, and is learned when the mode leaves `frozen` or
    its selection ends. `practice`: it is stored, and never learned. `repeated`: it was there already. `unused`: it
    teaches nothing, because the selection has no usable trial or the window overlaps a labelled one. An inference is
    `unused` if a label overrides it, or if the decoder learns only from labels. `skipped`, `undone`, `discarded`,
    `inferred`: that command was carried out. `nothing`: there was nothing to take back."""


@dataclass
class TextsReply:
    texts: list[str]
    """The profile's latest 200,000 characters."""


@dataclass
class PendingReply:
    requests: list[LabelRequest]
    """The open label requests."""


@dataclass
class SuggestReply:
    trial_ids: list[str]
    """The best comes first."""
    scores: list[float | None]
    """The strategy's score for each trial."""


@dataclass
class QueuedTrial:
    trial_id: str
    onset: float
    score: float | None
    proba: dict[str, float]


@dataclass
class ReviewReply:
    round: int
    """How often the queue has been refilled."""
    trials: list[QueuedTrial]
    """The review queue."""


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
