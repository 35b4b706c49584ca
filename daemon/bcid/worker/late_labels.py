"""Labels that come after their session has ended. Each goes to the person whose trial it was, or is refused."""

from collections.abc import Iterator
from contextlib import nullcontext, suppress

from bcid.engine import jobs
from bcid.protocol.codec import Refusal, Reply
from bcid.protocol.commands import Label, Targeted, Undo
from bcid.storage.database import StoreError
from bcid.storage.directory import Directory
from bcid.storage.inspection import peek
from bcid.storage.session_note import Entry
from bcid.storage.uptime import uptime
from bcid.worker.labels import LabelWriter, target_name, unknown_target
from bcid.worker.profile import Profile

LATE_SECONDS = 60 * 60
"""For this long after a session's end, a label that names no session may be meant for it."""
RETRY_SECONDS = 60.0


class LateLabels:
    def __init__(self, directory: Directory, current: Profile, entries: list[Entry], resumed: bool) -> None:
        """`resumed` says that the current session has outlasted a restart."""
        self._directory, self._current, self._entries, self._resumed = directory, current, entries, resumed

    def check_unambiguous(self, command: Targeted) -> None:
        """For a command that names no session, and whose id the current one has."""
        if command.start is not None:
            return
        for entry, earlier in self._look_into([entry for entry in self._entries if _age(entry) < LATE_SECONDS]):
            if self._could_mean(entry, earlier, command):
                raise _ambiguous(command, [self._current.session, entry.session])

    def perform(self, job: jobs.Perform, command: Targeted) -> Reply:
        """For a command whose target the current session lacks."""
        if command.session:
            found = [entry for entry in self._entries if entry.session == command.session]
        else:
            looks = self._look_into(self._entries) if command.start is None else ()
            points = {entry: self._points_to(entry, it, command) for entry, it in looks if it.has_target(command)}
            found = [entry for entry in points if points[entry] or _age(entry) < LATE_SECONDS]
            if len(found) > 1:
                raise _ambiguous(command, [entry.session for entry in found])
            found = [entry for entry in found if points[entry]]
        if not found or not self._directory.path(name := found[0].profile).exists():
            raise self._unknown(command)
        current = self._current
        with nullcontext(current.store) if name == current.name else self._directory.open(name) as store:
            key = store.session_key(found[0].session)
            if key is None or not (labels := LabelWriter(store, key, current.pipeline.config)).has_target(command):
                raise self._unknown(command)
            if name == current.name:
                effect = current.perform(job, command, key)
            else:
                with store.transaction(durable=True):
                    effect = labels.perform(command, job.now).effect
            return {"n_labels": store.n_labels() - store.n_set_aside(), "profile": name, "effect": effect}

    def _look_into(self, entries: list[Entry]) -> Iterator[tuple[Entry, LabelWriter]]:
        """Looking needs neither the lock nor a check of the whole file. A store that is unreadable takes no label."""
        current = self._current
        for entry in entries:
            path = self._directory.path(entry.profile)
            with (
                suppress(StoreError),
                nullcontext(current.store) if entry.profile == current.name else peek(path) as store,
            ):
                if (key := store.session_key(entry.session)) is not None:
                    yield entry, LabelWriter(store, key, current.pipeline.config)

    def _could_mean(self, entry: Entry, earlier: LabelWriter, command: Targeted) -> bool:
        if not earlier.has_target(command):
            return False
        label = earlier.label_of(command)
        if isinstance(command, Undo):
            return label is not None
        if label is None:
            return True
        # A label that is there already can only be meant by a retry, and that comes at once.
        current, last = self._current, earlier.store.last_labelled(earlier.session)
        is_last = last is not None and (command.trial_id or command.selection_id) in (last["id"], last["selection"])
        is_first = _age(entry) < RETRY_SECONDS and current.store.last_labelled(current.session_key) is None
        return isinstance(command, Label) and command.label == label and is_last and is_first

    def _points_to(self, entry: Entry, earlier: LabelWriter, command: Targeted) -> bool:
        """An id that the daemon made up is unique. Any other may be a slip, unless it answers a recent request."""
        trial = earlier.store.trial(earlier.session, command.trial_id or "")
        if trial and trial["named_by_daemon"]:
            return True
        # A trial that was in flight at the end of a session, or at a restart, is in no store, and may have had this id.
        follows = entry == self._entries[0] and entry.reason not in ("stopped", "crashed") and not self._resumed
        return follows and _age(entry) < LATE_SECONDS and earlier.has_target(command, unmistakably=True)

    def _unknown(self, command: Targeted) -> Refusal:
        refusal = unknown_target(command)
        if self._resumed and command.session is None:
            return Refusal(refusal.code, f"{refusal.message}. It may have been in flight when the daemon restarted")
        return refusal


def _age(entry: Entry) -> float:
    return float("inf") if entry.ended is None else uptime() - entry.ended


def _ambiguous(command: Targeted, sessions: list[str]) -> Refusal:
    return Refusal(
        "ambiguous",
        f"the sessions {' and '.join(sessions)} each have a {target_name(command)}; say which is meant with `session`",
    )
