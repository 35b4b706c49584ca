"""What a person's later choices say about their earlier selections.

None of it is sure. People also delete because they changed their mind, leave mistakes standing, and have a backspace
misread. So each finding is only a factor on an option's odds, which clear EEG overrules.
"""

from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from typing import Literal

DELETED, REPLACEMENT, KEPT, MEANT_BACKSPACE = 0.2, 50.0, 10.0, 5.0
KEPT_AFTER = 2
"""A key counts as kept once so many later ones stand."""
RETRIES = 3
"""So many selections without a choice are taken for attempts at the key that came next. Before them lies a break."""
REMEMBERED = 200


@dataclass
class Choice:
    selection_id: str
    key_id: str | None
    state: Hashable
    """The same for two choices if the same text and keys were on the screen."""
    backspace_id: str | None
    """That key, if it was on the screen."""
    fate: Literal["stands", "deleted", "no effect"] = "no effect"
    followed_deleted: bool = False
    """The key before it was deleted too, so this may have been a failed attempt at that."""
    removed: "Choice | None" = None
    """For a backspace."""
    sent: dict[str, float] = field(default_factory=dict)


def revised_weights(choices: list[Choice]) -> Iterator[tuple[str, dict[str, float]]]:
    """The selections whose weights have changed since the last call. `choices` are all so far, in order."""
    settled: dict[Hashable, str] = {}
    n_retries: Counter[Hashable] = Counter()
    n_later, revised = 0, []
    for choice in reversed(choices[-REMEMBERED:]):
        n_retries[choice.state] = n_retries[choice.state] + 1 if choice.key_id is None else 0
        weights = _weights(choice, settled, n_later) if n_retries[choice.state] <= RETRIES else {}
        if weights != choice.sent:
            choice.sent = weights
            revised.append((choice.selection_id, weights))
        if choice.key_id and (choice.fate == "stands" or (choice.removed and weights.get(choice.key_id) == KEPT)):
            settled[choice.state] = choice.key_id
        n_later += choice.fate == "stands"
    return reversed(revised)


def _weights(choice: Choice, settled: dict[Hashable, str], n_later: int) -> dict[str, float]:
    """`settled` has the key that the person ended up with, in each state that they came back to."""
    key, replacement = choice.key_id, settled.get(choice.state)
    if key is None:
        return {replacement: REPLACEMENT} if replacement else {}
    if choice.removed:
        if (retyped := settled.get(choice.removed.state)) is None:
            return {}
        # To type again what it removed shows that the backspace was the mistake.
        return {key: DELETED if retyped == choice.removed.key_id else KEPT}
    if choice.fate != "deleted":
        return {key: KEPT} if choice.fate == "stands" and n_later >= KEPT_AFTER else {}
    if replacement == key:
        return {key: KEPT}
    if choice.followed_deleted:
        return {choice.backspace_id: MEANT_BACKSPACE} if choice.backspace_id else {}
    return {key: DELETED} | ({replacement: REPLACEMENT} if replacement else {})
