"""`bcid verify`: a recorded session's inputs go through a new engine, which learns again and must predict the same."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from bcid.config.loading import load_config
from bcid.config.schema import Config
from bcid.engine import jobs
from bcid.engine.engine import Engine
from bcid.engine.pipeline import Pipeline
from bcid.errors import BcidError, InputError
from bcid.io.pipelines import load_pipeline, retune
from bcid.io.recorder import journal
from bcid.io.recorder.annotations import Annotations
from bcid.io.recorder.journal import Entry, Header, Outcome
from bcid.io.recordings.session import read_annotations, read_part
from bcid.protocol.codec import Refusal, Reply, parse_command
from bcid.protocol.commands import Targeted
from bcid.protocol.events import Envelope, Event, Prediction
from bcid.storage.database import copy_to_memory
from bcid.storage.store import Store
from bcid.worker.job_handler import JobHandler
from bcid.worker.labels import LabelWriter, unknown_target
from bcid.worker.profile import Profile

TOLERANCE = 1e-9
"""Another processor or BLAS rounds otherwise."""


class Diverged(BcidError):
    """The replay did not do what the daemon did."""


@dataclass
class Verified:
    n_predictions: int = 0
    n_updates: int = 0
    largest_difference: float = 0.0


def verify(folder: Path) -> Verified:
    """Raises `Diverged` at the first difference."""
    try:
        header = journal.read_header(folder)
        pipeline = load_pipeline(load_config(folder / journal.CONFIG), Path(header.plugin_folder))
        if pipeline.signature != header.signature:
            raise InputError(
                f"its settings, plugins, prior or features are no longer those that bcid {header.bcid} recorded with"
            )
        with closing(Store(copy_to_memory(folder / journal.STATE, with_signal=False), str(folder))) as store:
            return Replay(folder, header, pipeline, store).run()
    except (InputError, Diverged) as error:
        raise type(error)(f"{folder}: {error}") from None


class Replay:
    """The worker's part is done at once, and its results wait until the journal says that the engine took them."""

    def __init__(self, folder: Path, header: Header, pipeline: Pipeline, store: Store) -> None:
        self._folder, self._result = folder, Verified()
        self._void = {entry[1] for entry in journal.read_entries(folder) if entry[0] == "void"}
        self._requests = count()
        self._updates: deque[jobs.Result] = deque()
        self._predictions: deque[Prediction] = deque()
        self._profile = Profile(header.profile, store, pipeline, store.sessions()[-1], self._keep, checkpoints=False)
        self._handler = JobHandler(self._profile, self._keep, self)
        self._engine = Engine(pipeline, self, header.run, self._profile.opened(), header.now, keeps_signal=False)
        self._engine.n_ids = header.n_ids
        if header.switched_at is not None:
            self._engine.admission.session_start = header.switched_at

    def publish(self, event: Event, envelope: Envelope) -> None:
        if isinstance(event, Prediction):
            self._predictions.append(event)

    def reply(self, ticket: jobs.Ticket, reply: Reply) -> None:
        pass

    def submit(self, job: jobs.Job) -> None:
        if not (isinstance(job, jobs.Perform) and next(self._requests) in self._void):
            self._handler.handle(job)

    def run(self) -> Verified:
        engine = self._engine
        for entry in self._entries():
            if self._predictions and entry[0] != "outcome":
                raise Diverged(f"the replay predicts trial {self._predictions[0].trial_id!r} where the daemon did not")
            match entry:
                case ("connect", now, description):
                    engine.connect(description, now)
                case ("disconnect", now):
                    engine.disconnect(now)
                case ("samples", now, data, stamps):
                    engine.samples(data, stamps, now)
                case ("marker", now, text, onset):
                    engine.marker(text, onset, now)
                case ("command", now, body):
                    engine.command("replay", parse_command(body), now)
                case ("step", now):
                    engine.step(now)
                case ("update", now, version):
                    self._update(version, now)
                case ("refused", now):
                    engine.apply(jobs.SessionKept(Refusal("bad_profile", "").reply()), now)
                case ("mode", now, mode):
                    engine.apply(jobs.ModeStored(mode), now)
                case ("pause", now, since):
                    engine.paused(since, now)
                case ("reconfigure", tables):
                    pipeline = retune(engine.pipeline, Config.model_validate(dict(engine.pipeline.config) | tables))
                    engine.reconfigure(pipeline)
                    self._profile.reconfigure(pipeline)
                case ("outcome", fields) if fields["proba"]:
                    self._compare(Outcome(**fields))
        return self._result

    def _entries(self) -> Iterator[Entry]:
        """With their samples. It ends where the journal did at first, as the daemon may still be writing."""
        whole, so_far = read_annotations(self._folder), Annotations()
        signals = [read_part(self._folder, whole, index) for index in range(len(whole.parts))]
        for entry in journal.read_entries(self._folder):
            if entry[0] == "connect":
                entry = (*entry[:2], journal.description_of(entry[2]))
                so_far.connect(entry[2])
                if len(so_far.parts) > len(signals):
                    return
            elif entry[0] == "samples":
                data, stamps = signals[len(so_far.parts) - 1]
                rows = slice(so_far.parts[-1].n_samples, so_far.parts[-1].n_samples + entry[2])
                if rows.stop > len(stamps):
                    return
                so_far.samples(entry[2])
                entry = (*entry[:2], data[rows], stamps[rows])
            yield entry

    def _keep(self, result: jobs.Result) -> None:
        if isinstance(result, jobs.Progress | jobs.ChannelsBound | jobs.ChannelsRefused):
            self._updates.append(result)

    def _update(self, version: int | None, now: float) -> None:
        update = self._updates.popleft() if self._updates else None
        progress = update.progress if isinstance(update, jobs.ChannelsBound) else update
        if update is None or getattr(progress, "model_version", None) != version:
            raise Diverged(f"after {self._result.n_predictions} predictions, the replay lacks the model {version}")
        self._engine.apply(update, now)
        self._result.n_updates += 1

    def _compare(self, live: Outcome) -> None:
        again, result = self._predictions.popleft() if self._predictions else None, self._result
        where = f"trial {live.trial_id!r}, after {result.n_predictions} that agree"
        if again is None or again.trial_id != live.trial_id:
            raise Diverged(f"the replay does not predict {where}")
        assert live.proba
        difference = max(abs(again.proba[name] - value) for name, value in live.proba.items())
        if not difference <= TOLERANCE:
            raise Diverged(f"{where}: the daemon predicted {live.proba}, and the replay {again.proba}")
        if (again.should_query, again.model_version) != (live.should_query, live.model_version):
            raise Diverged(f"{where}: the replay has another model, or decides otherwise whether to ask")
        result.n_predictions += 1
        result.largest_difference = max(result.largest_difference, difference)

    def check_unambiguous(self, command: Targeted) -> None:
        """The journal says which commands were refused."""

    def perform(self, job: jobs.Perform, command: Targeted) -> Reply:
        """A late label for an earlier session of this profile."""
        profile = self._profile
        for session in reversed(profile.store.sessions()[:-1]):
            labels = LabelWriter(profile.store, session["key"], profile.pipeline.config)
            if command.session in (None, session["name"]) and labels.has_target(command, command.session is None):
                profile.perform(job, command, session["key"])
                return {}
        raise unknown_target(command)
