"""What clients send. Unknown fields are errors, because a misspelt `onset` or `label` must not pass unnoticed."""

from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from bcid.protocol.names import Mode, check_profile_name

Name = Annotated[str, Field(min_length=1, max_length=128)]
Seconds = Annotated[float, Field(strict=True)]
MAX_OPTIONS = 1024
MAX_WEIGHT = 100.0
"""Of an inference, so that clear EEG can overrule one that is wrong."""
MAX_PART = 4000
"""Characters of text in one command."""


class Command(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, coerce_numbers_to_str=True, use_attribute_docstrings=True
    )

    id: str | int | float | None = None
    """Comes back in the reply, unless the frame was too large or could not be parsed."""


class GetStatus(Command):
    """The daemon's state."""

    type: Literal["status"] = "status"


class GetSettings(Command):
    """What stimulus software needs of the configuration."""

    type: Literal["settings"] = "settings"


class GetClock(Command):
    """The daemon's clock, answered ahead of all other work."""

    type: Literal["clock"] = "clock"


class GetSignal(Command):
    """Recent filtered EEG and each channel's health, for display."""

    type: Literal["signal"] = "signal"
    seconds: Annotated[float, Field(gt=0, le=2)] = 1.0


class GetProfiles(Command):
    """The stored profiles."""

    type: Literal["profiles"] = "profiles"


class Reload(Command):
    """Reads the daemon's configuration file again."""

    type: Literal["reload"] = "reload"


class StartSession(Command):
    """Starts a new session."""

    type: Literal["session"] = "session"
    profile: Annotated[str, AfterValidator(check_profile_name)] | None = None
    """1 to 60 letters, digits, `_`, `-` or `.`, not starting with the last two. A name that differs from a stored one
    only in case is refused. So is a new one that Windows cannot hold, such as `CON`. Left out, the session gets a new
    profile."""
    create: Annotated[bool, Field(strict=True)] | None = None
    """True if the profile must be new, and false if it must exist. Left out, either will do."""
    token: Name | None = None
    """Makes a retry safe: the token that started the current session starts no other."""


class MalformedSession(Command):
    """A `session` command that cannot be read. It still tells that somebody else may be in the chair."""

    message: str


class SetMode(Command):
    """Sets what the session's trials do to the model. The reply comes once it is on disk."""

    type: Literal["mode"] = "mode"
    mode: Mode


class Mute(Command):
    """Withholds the commands of continuous control while the person follows a cue."""

    type: Literal["mute"] = "mute"
    seconds: Annotated[float, Field(gt=0, le=600, strict=True)]
    """From now. No window that begins before their end gives a command."""


class AnnounceTrial(Command):
    """Announces a trial."""

    type: Literal["trial"] = "trial"
    trial_id: Name | None = None
    """Left out, the daemon makes one up. In any id, option or class name, a number is read as its text."""
    onset: Seconds | None = None
    """On the daemon's clock. Left out, the time of arrival."""
    label: Name | None = None
    """Makes it a cued trial: predicted first, then learned."""
    selection_id: Name | None = None
    lit: Annotated[tuple[Name, ...], Field(max_length=MAX_OPTIONS)] | None = None
    """The options that flashed, in a P300 selection."""
    profile: Annotated[str, AfterValidator(check_profile_name)] | None = None
    """Whose trial it is. It is refused while another person's profile is open."""


class OpenSelection(Command):
    """Opens a choice among options that several trials decide."""

    type: Literal["selection"] = "selection"
    selection_id: Name
    options: Annotated[tuple[Name, ...], Field(min_length=1, max_length=MAX_OPTIONS)]
    """Each may appear once."""
    prior: dict[Name, Annotated[float, Field(ge=0)]] | None = None
    """Each option's probability. Options left out share what remains of 1, and stay possible if nothing does. An option
    at 0 cannot be chosen."""
    classes: dict[Name, Name] | None = None
    """Each option's class, in every paradigm but P300. Left out, the options are class names."""
    label: Name | None = None
    """The option that will be meant, for copy-spelling."""
    confidence: Annotated[float, Field(gt=0, le=1)] | None = None
    """Overrides `selection.confidence`. With 1, the selection takes every trial."""
    max_trials: Annotated[int, Field(ge=1, le=10_000)] | None = None
    """Overrides `selection.max_trials`. Rejected trials count."""


class EndSelection(Command):
    """`finish` decides a selection once its announced trials are in; `cancel` ends it at once, with no choice."""

    type: Literal["finish", "cancel"]
    selection_id: Name


class Targeted(Command):
    """A command about one trial, one selection or one span of continuous control."""

    trial_id: Name | None = None
    selection_id: Name | None = None
    start: Seconds | None = None
    stop: Seconds | None = None
    session: Name | None = None
    """The session that the id belongs to. Always send it. Left out, the current session is used, but the command is
    refused as `ambiguous` if a session that ended within the last hour could take it too. If the current session lacks
    the id, an earlier one is used only if the daemon made the id up, or if the command answers a request of the session
    just before."""
    profile: Annotated[str, AfterValidator(check_profile_name)] | None = None
    """Whose it is. Without `session`, it is refused while another person's profile is open."""

    @model_validator(mode="after")
    def _has_one_target(self) -> Self:
        span = self.start is not None or self.stop is not None
        if (self.trial_id is not None) + (self.selection_id is not None) + span != 1:
            raise ValueError("give exactly one of trial_id, selection_id, or start with stop")
        if span and (self.start is None or self.stop is None or self.stop <= self.start):
            raise ValueError("a span needs a start and a later stop")
        return self


class Label(Targeted):
    """Says what was meant. Acknowledged once it is on disk."""

    type: Literal["label"] = "label"
    label: Name


class Skip(Targeted):
    """Declines a request, and takes the trial out of the review queue."""

    type: Literal["skip"] = "skip"


class Undo(Targeted):
    """Takes a label back or, where there is none, a skip. The request returns to `pending`, and a skipped request is
    published again."""

    type: Literal["undo"] = "undo"
    skip_only: Annotated[bool, Field(strict=True)] = False
    """Leaves alone a label that another client has given since the skip."""


class Discard(Targeted):
    """A trial or a selection was not shown as it should have been, so it is never learned from."""

    type: Literal["discard"] = "discard"
    start: None = None
    stop: None = None


class Infer(Targeted):
    """What the person's later choices suggest that a selection was meant to be. It is never a label."""

    type: Literal["infer"] = "infer"
    selection_id: Name
    weights: dict[Name, Annotated[float, Field(ge=1 / MAX_WEIGHT, le=MAX_WEIGHT)]]
    """Option to the factor on its odds. Those left out have 1. They replace the selection's earlier weights,
    so `{}` takes those back."""


class SaveText(Command):
    """Stores a part of a typed text in the profile of the person whose session it was."""

    type: Literal["save_text"] = "save_text"
    session: Name
    text_id: Name
    part: Annotated[int, Field(ge=0, lt=2**31)] = 0
    revision: Annotated[int, Field(ge=0, lt=2**53)]
    """A part is replaced only by a higher one, so a late retry does no harm."""
    text: Annotated[str, Field(max_length=MAX_PART, repr=False)]


class GetTexts(Command):
    """What the person in the chair has typed lately."""

    type: Literal["texts"] = "texts"
    session: Name
    """It must be the current one."""


class GetPending(Command):
    """The open label requests."""

    type: Literal["pending"] = "pending"


class Suggest(Command):
    """The session's unlabelled trials most worth labelling."""

    type: Literal["suggest"] = "suggest"
    n: Annotated[int, Field(ge=1, le=1000)] = 1
    strategy: Name | None = None


class GetReview(Command):
    """The review queue, refilled if it has run low."""

    type: Literal["review"] = "review"


AnyCommand = Annotated[
    GetStatus
    | GetSettings
    | GetClock
    | GetSignal
    | GetProfiles
    | Reload
    | StartSession
    | SetMode
    | Mute
    | AnnounceTrial
    | OpenSelection
    | EndSelection
    | Label
    | Skip
    | Undo
    | Discard
    | Infer
    | SaveText
    | GetTexts
    | GetPending
    | Suggest
    | GetReview,
    Field(discriminator="type"),
]
