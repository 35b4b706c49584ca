"""Who is in the chair: a session's states, what moves it between them, and when it has been idle too long.

Only the configuration and a `session` command can name a person. In any doubt the daemon takes a fresh profile.
"""

from enum import StrEnum, auto

IDLE_SECONDS = 30 * 60


class State(StrEnum):
    CONFIGURED = auto()
    """The configuration's profile."""
    NAMED = auto()
    """Another profile, which a client named."""
    ANONYMOUS = auto()
    """A fresh profile, as was asked for."""
    UNIDENTIFIED = auto()
    """A fresh profile, because the daemon does not know who is there."""
    CLOSED = auto()
    """Not even a fresh profile could be opened. Trials are refused."""


class Change(StrEnum):
    """The first four are a `session` command or a start, by whom it names."""

    TO_CONFIGURED = auto()
    TO_NAMED = auto()
    TO_ANONYMOUS = auto()
    RESUME = auto()
    """A start that finds the last session interrupted, and not yet idle."""
    REFUSED = auto()
    """The person who was named cannot be served, and is not the one whose session this is."""
    IDLE = auto()
    NO_STORE = auto()
    """A fresh profile cannot be written."""
    RETRY = auto()


TRANSITIONS: dict[tuple[State, Change], State] = {
    **{(state, Change.TO_CONFIGURED): State.CONFIGURED for state in State},
    **{(state, Change.TO_NAMED): State.NAMED for state in State},
    **{(state, Change.TO_ANONYMOUS): State.ANONYMOUS for state in State},
    **{(state, Change.REFUSED): State.UNIDENTIFIED for state in State},
    **{(state, Change.NO_STORE): State.CLOSED for state in State},
    **{(state, Change.RESUME): state for state in State},
    (State.CONFIGURED, Change.IDLE): State.CONFIGURED,
    (State.NAMED, Change.IDLE): State.UNIDENTIFIED,
    (State.ANONYMOUS, Change.IDLE): State.UNIDENTIFIED,
    (State.UNIDENTIFIED, Change.IDLE): State.UNIDENTIFIED,
    (State.CLOSED, Change.RETRY): State.UNIDENTIFIED,
}
RETRY_SECONDS = 1.0


def change_for(profile: str | None, configured: str | None) -> Change:
    if profile is None:
        return Change.TO_ANONYMOUS
    return Change.TO_CONFIGURED if profile == configured else Change.TO_NAMED


class IdleTimer:
    """Runs on the computer's uptime, which counts sleep and never steps. Only a prediction is activity."""

    def __init__(self, state: State, active_at: float, n_predictions: int) -> None:
        self._state, self._n_predictions = state, n_predictions
        self._active_at = self._last_look = active_at

    def due(self, uptime: float, n_predictions: int) -> Change | None:
        if n_predictions != self._n_predictions:
            # At the last look and not at this one, since the computer may have slept between the two.
            self._n_predictions, self._active_at = n_predictions, self._last_look
        self._last_look = uptime
        if self._state is State.CLOSED:
            return Change.RETRY if uptime - self._active_at > RETRY_SECONDS else None
        # An unused session would only give way to its like, unless it holds the chair for somebody who never came.
        can_end = n_predictions or self._state is State.NAMED
        return Change.IDLE if can_end and uptime - self._active_at > IDLE_SECONDS else None
