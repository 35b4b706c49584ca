"""What crosses between the engine and the slow side: jobs go there, and results come back, both in order."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bcid.active_learning.gate import Decision
from bcid.arrays import Floats, NamedArrays
from bcid.engine.recipe import Montage
from bcid.heads.snapshot import Snapshot
from bcid.protocol.codec import Reply
from bcid.protocol.commands import Command, OpenSelection
from bcid.protocol.events import Event, Tally
from bcid.protocol.names import Mode

Ticket = Any
"""Says who awaits a reply. The engine only hands it back; `None` is nobody."""


@dataclass(frozen=True)
class Model:
    """All that the per-trial path knows of the labels."""

    snapshot: Snapshot
    exemplars: Floats | None = None
    """The labelled rows, while some class has none."""


@dataclass(frozen=True)
class Checkpoint:
    """What a sitting has learned without labels, and the state of its gates."""

    alignment: NamedArrays | None = None
    gates: dict[str, Any] = field(default_factory=dict)
    host: str | None = None


@dataclass(frozen=True)
class SignalSpan:
    """Where a trial lies in the unfiltered signal, in samples of one unbroken segment."""

    segment: str
    lead_in: int
    first: int
    stop: int
    window_start: float
    """`trial.start` when it was cut, which places the onset."""
    repaired: tuple[str, ...]


@dataclass(frozen=True)
class SignalPiece:
    segment: str
    first: int
    samples: np.ndarray


@dataclass(frozen=True)
class TrialRecord:
    trial_id: str
    onset: float
    mode: Mode
    proba: Floats
    summary: Floats
    row: Floats
    span: SignalSpan
    adapted: bool
    """It counts among the unlabelled data that the model learns from."""
    continuous: bool = False
    named_by_daemon: bool = False
    selection_id: str | None = None
    lit: tuple[str, ...] = ()


class Job:
    pass


@dataclass(frozen=True)
class OpenSitting(Job):
    ticket: Ticket
    profile: str | None
    token: str | None = None


@dataclass(frozen=True)
class BindMontage(Job):
    montage: Montage


@dataclass(frozen=True)
class StoreTrial(Job):
    trial: TrialRecord
    pieces: list[SignalPiece]
    checkpoint: Checkpoint
    label: str | None
    question: Decision | None

    @property
    def may_bring_label(self) -> bool:
        """A selection's trial does if the selection is copy-spelled, or has been answered."""
        return self.label is not None or self.trial.selection_id is not None


@dataclass(frozen=True)
class StoreRejection(Job):
    trial_id: str
    onset: float
    reason: str


@dataclass(frozen=True)
class StoreSelection(Job):
    selection: OpenSelection


@dataclass(frozen=True)
class CloseSelection(Job):
    selection_id: str
    question: Decision | None
    checkpoint: Checkpoint


@dataclass(frozen=True)
class Perform(Job):
    """A command that needs the store."""

    ticket: Ticket
    command: Command
    windows: tuple[TrialRecord, ...] = ()
    """Continuous windows that a label is about, and that were not stored."""
    pieces: list[SignalPiece] = field(default_factory=list)


class Result:
    pass


@dataclass(frozen=True)
class Progress(Result):
    """Sent whenever the model or the counts change. `model` is left out when only the counts did."""

    model: Model | None
    model_version: int
    n_labels: int
    n_sitting_labels: int
    n_right: int
    calibration: str


@dataclass(frozen=True)
class SittingOpened(Result):
    ticket: Ticket
    profile: str
    session: str
    token: str | None
    store: str
    mode: Mode
    idle_seconds: float | None
    n_trials: int
    tally: Tally
    onsets: dict[str, float]
    selections: list[tuple[OpenSelection, bool]]
    """Each with whether it has ended."""
    montage: Montage | None
    checkpoint: Checkpoint
    progress: Progress


@dataclass(frozen=True)
class SittingRefused(Result):
    ticket: Ticket
    message: str


@dataclass(frozen=True)
class MontageBound(Result):
    montage: Montage
    progress: Progress


@dataclass(frozen=True)
class MontageRefused(Result):
    message: str


@dataclass(frozen=True)
class Publish(Result):
    event: Event


@dataclass(frozen=True)
class Answer(Result):
    ticket: Ticket
    reply: Reply


@dataclass(frozen=True)
class StorageFault(Result):
    message: str | None
    """`None` once the store can be written again."""
