"""What the daemon publishes. Clients ignore fields and types that they do not know."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from bcid.protocol.names import Mode

StreamState = Literal["waiting", "live", "stalled"]
QueryReason = Literal["uncertain", "novel", "spot_check"]
SelectionReason = Literal["confident", "limit", "cancelled"]
SessionState = Literal["configured", "named", "anonymous", "unidentified", "opening", "closed"]
EndReason = Literal["replaced", "idle", "refused", "stopped", "crashed"]


@dataclass
class Envelope:
    """The fields of every event, beside `type`."""

    seq: int
    time: float
    profile: str
    session: str
    run: str


@dataclass
class Event:
    type: ClassVar[str]


@dataclass
class Prediction(Event):
    """A trial's class probabilities, made before its label was seen."""

    type = "prediction"
    trial_id: str
    onset: float
    label: str
    proba: dict[str, float]
    entropy: float
    should_query: bool
    model_version: int
    age: float
    threshold: float | None = None
    selection_id: str | None = None
    repaired: tuple[str, ...] = ()
    seconds: float = 0.0


@dataclass
class TrialRejected(Event):
    """A trial that got no prediction, and is never learned from."""

    type = "trial_rejected"
    trial_id: str
    onset: float
    reason: str
    message: str


@dataclass
class LabelRequest(Event):
    """A trial or a selection is worth a label. The request is on disk."""

    type = "label_request"
    score: float
    threshold: float
    strategy: str
    reason: QueryReason
    expires: float
    trial_id: str | None = None
    selection_id: str | None = None
    proba: dict[str, float] | None = None
    onset: float | None = None
    options: list[str] | None = None


@dataclass
class SelectionEnded(Event):
    """A selection's outcome."""

    type = "selection"
    selection_id: str
    choice: str | None
    reason: SelectionReason
    proba: dict[str, float]
    n_trials: int
    should_query: bool


@dataclass
class ControlCommand(Event):
    """In continuous control, a class stayed above the threshold for the dwell time."""

    type = "command"
    label: str
    probability: float
    onset: float


@dataclass
class ModelUpdated(Event):
    """Later predictions use a model with one more label, or one fewer."""

    type = "model_updated"
    n_labels: int
    model_version: int


@dataclass
class Calibration(Event):
    """The stopping rule's latest verdict."""

    type = "calibration"
    is_sufficient: bool
    signal: float | None
    threshold: float
    criterion: str
    state: str


@dataclass
class SessionEnded(Event):
    """The session that the envelope names is over."""

    type = "session_ended"
    reason: EndReason
    message: str


@dataclass
class PreviousSession:
    """The session before this one, and why it ended."""

    profile: str
    session: str
    reason: EndReason
    message: str


@dataclass
class Tally:
    """Counts for the current session."""

    n_trials: int = 0
    n_rejected: int = 0
    n_asked: int = 0
    n_labels: int = 0
    n_right: int = 0
    n_inferred: int = 0
    """Selections with an inference and no label. They count in neither `n_labels` nor `n_right`."""


@dataclass
class Latency:
    """From the arrival of a window's last chunk to the publication of its prediction, over recent trials."""

    p50_ms: float
    p99_ms: float


@dataclass
class Status(Event):
    """The daemon's state: once a second, on each change, and to greet a new subscriber."""

    type = "status"
    protocol: int
    stream: StreamState
    markers: Literal["waiting", "live", "stalled", "off"]
    message: str
    fault: str | None
    paradigm: str
    classes: list[str]
    window: tuple[float, float]
    mode: Mode
    n_trials: int
    n_labels: int
    model_version: int
    sitting: Tally
    calibration: str
    strategy: str
    budget: float
    channels: list[str]
    rate: float | None
    measured_rate: float | None
    latency: Latency | None
    store: str
    roles: dict[str, str]
    session_state: SessionState
    resumed: bool
    """The session was taken up again after a crash."""
    previous: PreviousSession | None
    notices: list[str]
    recording: str | None = None
    """The folder in which this session is being recorded."""


EVENTS = (
    Prediction,
    TrialRejected,
    LabelRequest,
    SelectionEnded,
    ControlCommand,
    ModelUpdated,
    Calibration,
    SessionEnded,
    Status,
)
