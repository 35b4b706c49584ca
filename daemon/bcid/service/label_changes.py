"""What a recording needs from the worker: the profile as a session begins, and each change to its labels."""

from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from bcid.engine import jobs
from bcid.storage.database import StoreError, copy_to_memory, explained
from bcid.worker.job_handler import JobHandler


@dataclass(frozen=True, kw_only=True)
class OpenedForRecording(jobs.SessionOpened):
    copy: bytes | str
    """The store without its signal, or why it could not be copied."""
    own_sessions: frozenset[str]


@dataclass(frozen=True)
class LabelsChanged(jobs.Result):
    changes: dict[str, str | None]


class LabelChangeTracker:
    def __init__(self) -> None:
        self._labels: dict[str, str] = {}
        self._step = 0

    def amend(self, results: list[jobs.Result], handler: JobHandler) -> None:
        """Call it with each job's results, before the next job."""
        for index, result in enumerate(results):
            if isinstance(result, jobs.SessionOpened):
                results[index] = self._begin(result, handler)
        with suppress(StoreError), explained(handler.store.location):  # The next job catches up.
            if changes := self._catch_up(handler):
                results.append(LabelsChanged(changes))

    def _begin(self, opened: jobs.SessionOpened, handler: JobHandler) -> OpenedForRecording:
        self._labels, self._step, path = {}, 0, Path(handler.store.location)
        try:
            with explained(path), closing(copy_to_memory(path, with_signal=False)) as copy:
                self._catch_up(handler)
                sessions = frozenset(session["name"] for session in handler.store.sessions())
                return OpenedForRecording(**vars(opened), copy=copy.serialize(), own_sessions=sessions)
        except StoreError as error:
            return OpenedForRecording(**vars(opened), copy=str(error), own_sessions=frozenset())

    def _catch_up(self, handler: JobHandler) -> dict[str, str | None]:
        store = handler.store
        step, fresh = store.fact("step", 0), list(store.labels(self._step))
        was_undone = len(fresh) != step - self._step
        found = {
            trial["id"]: trial["label"]
            for trial in (store.labels() if was_undone else fresh)
            if trial["sitting"] == handler.key
        }
        gone = dict.fromkeys(self._labels.keys() - found.keys() if was_undone else ())
        changes = gone | {name: label for name, label in found.items() if self._labels.get(name) != label}
        self._step = step
        if was_undone:
            self._labels.clear()
        self._labels |= found
        return changes
