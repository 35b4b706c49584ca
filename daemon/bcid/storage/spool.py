"""The jobs that a store has not taken yet, in a file beside it, so that a crash does not cost them.

Each record is three numbers (the lengths of its JSON and of its arrays, and their CRC), the JSON, and the arrays.
"""

import json
import struct
import zlib
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import is_dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from pydantic import BaseModel

from bcid.active_learning.gate import Decision
from bcid.engine import jobs
from bcid.protocol.codec import parse_command
from bcid.storage.paths import give_to_folders_owner

SUFFIX = "-spool"
VERSION = 1
EMPTIED_PAST_BYTES = 256 << 10
LENGTHS = struct.Struct("<III")
JOBS = (
    jobs.Announce,
    jobs.StoreTrial,
    jobs.StoreRejection,
    jobs.StoreSignal,
    jobs.StoreWiring,
    jobs.StoreSelection,
    jobs.CloseSelection,
    jobs.Perform,
)
PARTS = (jobs.TrialRecord, jobs.SignalSpan, jobs.SignalPiece, jobs.Checkpoint, jobs.Wiring, Decision)
CLASSES = {kind.__name__: kind for kind in (*JOBS, *PARTS)}


class Position(NamedTuple):
    """A job's place among all those of one run of a daemon."""

    run: str
    number: int


class Spooled(NamedTuple):
    position: Position
    session: str
    job: jobs.Job


class Spool:
    """It is not synced, as it is there for the death of a process. A failure to write only ends the protection."""

    def __init__(self, store: str, session: str) -> None:
        self._path, self._session = Path(f"{store}{SUFFIX}"), session
        self._size = self._last_number = 0
        self._has_failed = False
        self._waiting: dict[str, bytes] = {}

    def add(self, position: Position, job: jobs.Job, n_done: int) -> None:
        """`n_done` is the number of the last job up to which the store has everything."""
        # Whoever awaits a reply sends its command again.
        if not isinstance(job, JOBS) or (isinstance(job, jobs.Perform) and job.ticket is not None):
            return
        record = _encode([VERSION, *position, self._session, job])
        starts_afresh = n_done >= self._last_number and (self._has_failed or self._size > EMPTIED_PAST_BYTES)
        if starts_afresh or not self._size:
            self._write(b"".join([*self._waiting.values(), record]), afresh=True)
        elif not self._has_failed:
            self._write(record, afresh=False)
        if isinstance(job, jobs.Announce):
            self._waiting[job.trial_id] = record
        else:
            self._last_number = position.number
            self._waiting.pop(resolved_trial(job), None)

    def remove(self) -> None:
        with suppress(OSError):
            self._path.unlink(missing_ok=True)

    def _write(self, data: bytes, afresh: bool) -> None:
        self._size, self._has_failed = len(data) + (0 if afresh else self._size), False
        try:
            if afresh:
                self._path.touch(mode=0o600)
                give_to_folders_owner(self._path)
            with self._path.open("wb" if afresh else "ab") as file:
                file.write(data)
        except OSError:
            self._has_failed = True


def resolved_trial(job: jobs.Job) -> str:
    if isinstance(job, jobs.StoreTrial):
        return job.trial.trial_id
    return job.trial_id if isinstance(job, jobs.StoreRejection) else ""


def read_spool(store: str) -> Iterator[Spooled]:
    """Up to a record that a crash cut short."""
    with suppress(FileNotFoundError), Path(f"{store}{SUFFIX}").open("rb") as file:
        while len(lengths := file.read(LENGTHS.size)) == LENGTHS.size:
            n_text, n_arrays, crc = LENGTHS.unpack(lengths)
            if zlib.crc32(body := file.read(n_text + n_arrays)) != crc or not body.startswith(b"[%d," % VERSION):
                return
            _, run, number, session, job = _decode(body[:n_text], body[n_text:])
            yield Spooled(Position(run, number), session, job)


def unwritten(spooled: list[Spooled], position: Sequence[Any]) -> list[Spooled]:
    """The jobs that come after `position`, the last that the store has."""
    run, n_done = position
    later = [each for each in spooled if each.position.run != run or each.position.number > n_done]
    return [each for each in later if not isinstance(each.job, jobs.Announce)]


def _encode(value: Any) -> bytes:
    arrays = bytearray()

    def plain(part: Any) -> dict[str, Any]:
        if isinstance(part, np.ndarray | np.generic):
            described = {"$array": [part.dtype.str, part.shape, len(arrays)]}
            arrays.extend(part.tobytes())
            return described
        if isinstance(part, BaseModel):
            return {"$command": part.model_dump_json(exclude_none=True)}
        assert is_dataclass(part)
        return {"$class": [type(part).__name__, vars(part)]}

    text = json.dumps(value, default=plain).encode()
    return LENGTHS.pack(len(text), len(arrays), zlib.crc32(arrays, zlib.crc32(text))) + text + arrays


def _decode(text: bytes, arrays: bytes) -> Any:
    def revived(fields: dict[str, Any]) -> Any:
        match fields:
            case {"$array": [dtype, shape, offset]}:
                return np.ndarray(shape, dtype, arrays, offset).copy()[()]
            case {"$command": str(command)}:
                return parse_command(json.loads(command))
            case {"$class": [name, values]}:
                return CLASSES[name](**values)
        return fields

    return json.loads(text, object_hook=revived)
