"""What a person's corrections say about their earlier selections.

None of it is sure. People also delete because they changed their mind, leave mistakes standing, and have a backspace
misread. So each finding is only a factor on an option's odds, which clear EEG overrules.
"""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field

DELETED, REPLACEMENT, KEPT, MEANT_BACKSPACE = 0.2, 20.0, 5.0, 5.0
KEPT_AFTER = 2
"""A key counts as kept once so many later ones stand."""
REMEMBERED = 200


@dataclass
class Choice:
    selection_id: str
    key_id: str
    state: Hashable
    """The same for two choices if the same text and keys were on the screen."""
    backspace_id: str | None
    """That key, if it was on the screen."""
    is_deleted: bool = False
    followed_deleted: bool = False
    """The key before it was deleted too, so this may have been a failed attempt at that."""
    removed: "Choice | None" = None
    """For a backspace."""
    sent: dict[str, float] = field(default_factory=dict)


def revised_weights(choices: list[Choice]) -> Iterator[tuple[str, dict[str, float]]]:
    """The selections whose weights have changed since the last call. `choices` are all so far, in order."""
    standing: dict[Hashable, str] = {}
    n_later, revised = 0, []
    for choice in reversed(choices[-REMEMBERED:]):
        if (weights := _weights(choice, standing, n_later)) != choice.sent:
            choice.sent = weights
            revised.append((choice.selection_id, weights))
        if not choice.is_deleted and choice.key_id != choice.backspace_id:
            standing[choice.state] = choice.key_id
            n_later += 1
    return reversed(revised)


def _weights(choice: Choice, standing: dict[Hashable, str], n_later: int) -> dict[str, float]:
    if choice.key_id == choice.backspace_id:
        replacement = standing.get(choice.removed.state) if choice.removed else None
        if replacement is None or choice.removed is None:
            return {}
        # To type again what it removed shows that the backspace was the mistake.
        return {choice.key_id: DELETED if replacement == choice.removed.key_id else KEPT}
    if not choice.is_deleted:
        return {choice.key_id: KEPT} if n_later >= KEPT_AFTER else {}
    replacement = standing.get(choice.state)
    if replacement == choice.key_id:
        return {choice.key_id: KEPT}
    if choice.followed_deleted:
        return {choice.backspace_id: MEANT_BACKSPACE} if choice.backspace_id else {}
    return {choice.key_id: DELETED} | ({replacement: REPLACEMENT} if replacement else {})
