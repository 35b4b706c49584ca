"""What the operator can label: the daemon's open requests and its review queue, in the shape that the page shows."""

from bcid.monitor.diary import Diary, Message


def worklist(requests: list[Message], review: list[Message], diary: Diary) -> list[Message]:
    """The newest request, which the operator remembers best, goes first."""
    asked = {request.get("trial_id") for request in requests}
    return [
        *(_item(request, request["reason"], diary) for request in reversed(requests)),
        *(_item(trial, "review", diary) for trial in review if trial["trial_id"] not in asked),
    ]


def _item(entry: Message, why: str, diary: Diary) -> Message:
    if (name := entry.get("selection_id")) is None:
        facts = {"kind": "trial", "id": entry["trial_id"], "time": entry["onset"], "options": diary.status["classes"]}
    else:
        facts = {"kind": "selection", "id": name, "time": diary.selection_times.get(name), "options": entry["options"]}
    return {**facts, "why": why, "proba": list(entry["proba"].items())}
