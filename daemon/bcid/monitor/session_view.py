"""What the monitor has heard of one session, in the shape that the page shows. Times are on the daemon's clock.

Probabilities are lists of pairs, because a JavaScript object would reorder names that look like numbers.
"""

from collections import OrderedDict, deque
from typing import Any

from bcid.monitor.history import History

Message = dict[str, Any]
LOG_LINES = 30
REMEMBERED_SELECTIONS = 1000


class SessionView:
    def __init__(self, status: Message) -> None:
        self.status = status
        self.prediction: Message | None = None
        self.outcome: Message | None = None
        """The latest selection, or command of continuous control."""
        self.calibration: Message | None = None
        self.log: deque[Message] = deque(maxlen=LOG_LINES)
        self.history = History(status["strategy"])
        self.selection_times: OrderedDict[str, float] = OrderedDict()

    @property
    def session(self) -> str:
        return self.status["session"]

    def note(self, event: Message) -> None:
        match event["type"]:
            case "status":
                if event["strategy"] != self.history.strategy:
                    self.history = History(event["strategy"])
                self.status = event
            case "prediction":
                self.prediction = {**event, "proba": list(event["proba"].items())}
                if event.get("selection_id") is None:
                    self.history.add("trial", event)
            case "label_request":
                self.history.note_request(event)
            case "trial_rejected":
                self._write(event, "rejected", event["message"])
            case "selection":
                self._note_selection(event)
            case "command":
                self.outcome = {"kind": "command", "time": event["time"], "choice": event["label"]}
                self._write(event, "command", event["label"])
            case "calibration":
                if event["state"] != (self.calibration or {"state": "calibrating"})["state"]:
                    self._write(event, "calibration", event["state"].replace("_", " "))
                self.calibration = event

    def label_queue(self, requests: list[Message], review: list[Message]) -> list[Message]:
        """What the operator can label. The newest request, which they remember best, goes first."""
        asked = {request.get("trial_id") for request in requests}
        items = [self._item(request, request["reason"]) for request in reversed(requests)]
        return items + [self._item(trial, "review") for trial in review if trial["trial_id"] not in asked]

    def _item(self, entry: Message, why: str) -> Message:
        if (name := entry.get("selection_id")) is None:
            item = {"kind": "trial", "id": entry["trial_id"], "time": entry["onset"], "options": self.status["classes"]}
        else:
            item = {
                "kind": "selection",
                "id": name,
                "time": self.selection_times.get(name),
                "options": entry["options"],
            }
        return {**item, "why": why, "proba": list(entry["proba"].items())}

    def _note_selection(self, event: Message) -> None:
        proba, choice = list(event["proba"].items()), event["choice"]
        self.selection_times[event["selection_id"]] = event["time"]
        if len(self.selection_times) > REMEMBERED_SELECTIONS:
            self.selection_times.popitem(last=False)
        self.outcome = {**event, "kind": "selection", "proba": proba}
        if event["n_trials"]:
            self.history.add("selection", event)
        chosen = "no choice" if choice is None else choice
        self._write(event, "selection", f"{chosen} ({event['reason']}, {event['n_trials']} trials)")

    def _write(self, event: Message, kind: str, text: str) -> None:
        """A dead electrode can repeat one rejection 25 times a second, so repeats are counted."""
        is_repeat = kind == "rejected" and self.log and (self.log[0]["kind"], self.log[0]["text"]) == (kind, text)
        count = self.log.popleft()["count"] + 1 if is_repeat else 1
        self.log.appendleft({"time": event["time"], "kind": kind, "text": text, "count": count})
