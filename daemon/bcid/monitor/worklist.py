"""What the operator can label in one sitting, and what they can take back."""

from collections import deque
from typing import Any

from bcid.monitor.diary import Diary, Message

Key = tuple[str, str]
"""`trial` or `selection`, and its id."""
UNDO_DEPTH = 50


class Worklist:
    def __init__(self, diary: Diary) -> None:
        self._diary = diary
        self._offered: dict[Key, Message] = {}
        self._reopened: dict[Key, Message] = {}
        """The daemon does not ask again after an undo, yet the operator wants to put the right label in."""
        self._answers: deque[tuple[Message, str | None]] = deque(maxlen=UNDO_DEPTH)

    def offer(self, requests: list[Message], review: list[Message]) -> None:
        """Takes the daemon's open requests and its review queue. The newest request, remembered best, goes first."""
        offered = {}
        for request in reversed(requests):
            kind = "trial" if request.get("selection_id") is None else "selection"
            name = request[f"{kind}_id"]
            item = {"kind": kind, "id": name, "why": request["reason"], **self._diary.facts(kind, name)}
            offered[kind, name] = item
        for trial in review:
            item = offered.setdefault(("trial", trial["trial_id"]), {"kind": "trial", "id": trial["trial_id"]})
            facts = {"why": "review", "time": trial["onset"], "proba": list(trial["proba"].items())}
            item.update(facts | item)
        self._offered = offered

    def item(self, key: Key) -> Message:
        """One that has just left the list can still be answered."""
        bare = {"kind": key[0], "id": key[1], **self._diary.facts(*key)}
        return self._reopened.get(key) or self._offered.get(key) or bare

    def answered(self, item: Message, label: str | None) -> None:
        """No label means that it was skipped."""
        self._forget(_key(item))
        self._offered.pop(_key(item), None)
        self._reopened.pop(_key(item), None)
        self._answers.append((item, label))

    def answer_to(self, key: Key) -> tuple[Message, str | None] | None:
        return next((answer for answer in self._answers if _key(answer[0]) == key), None)

    def reopen(self, item: Message) -> None:
        self._forget(_key(item))
        self._reopened[_key(item)] = {**item, "why": "undone"}

    def view(self) -> dict[str, Any]:
        others = [item for key, item in self._offered.items() if key not in self._reopened]
        last = {**self._answers[-1][0], "label": self._answers[-1][1]} if self._answers else None
        return {"session": self._diary.session, "items": [*reversed(self._reopened.values()), *others], "last": last}

    def _forget(self, key: Key) -> None:
        if answer := self.answer_to(key):
            self._answers.remove(answer)


def _key(item: Message) -> Key:
    return item["kind"], item["id"]
