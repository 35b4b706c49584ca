"""`bcid replay`: recordings played as an amplifier would, and optionally announced as stimulus software would."""

import itertools
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from bcid.client import Client
from bcid.config.schema import Config
from bcid.errors import InputError
from bcid.io.recordings import Recording
from bcid.offline.dataset import Dataset
from bcid.offline.missing_classes import refuse_mistyped
from bcid.offline.prior_sources import refuse_own_prior
from bcid.offline.repeats import find_repeats, index_files
from bcid.preprocessing.channels import SPENT_TRIGGER, ChannelTable
from bcid.preprocessing.settings import StreamSettings
from bcid.preprocessing.units import Scale
from bcid.protocol.commands import AnnounceTrial, OpenSelection
from bcid.simulation.amplifier import Amplifier
from bcid.simulation.sandbox import await_stream
from bcid.simulation.stimulus_app import StimulusApp

LISTENER_SECONDS = 5.0
"""Playing starts when someone listens, or after this long."""


def play(
    paths: Sequence[Path], recordings: Sequence[Recording], name: str | None, loop: bool, say: Callable[[str], None]
) -> None:
    _check_alike(paths, recordings)
    recordings = [_in_declared_units(recording) for recording in recordings]
    first = recordings[0]
    types = tuple("stim" if kind == SPENT_TRIGGER else kind for kind in first.description.types)
    first = replace(first, description=replace(first.description, types=types))
    name = name or first.description.name
    # Under its recorded name, so that one configuration serves the replay and the file.
    marker_name = first.marker_streams[0] if len(first.marker_streams) == 1 else f"{name}-markers"
    with Amplifier(first, name, marker_name=marker_name, autostart=False) as amplifier:
        say(f"EEG stream {name!r}, marker stream {amplifier.marker_name!r}")
        amplifier.wait_for_consumers(LISTENER_SECONDS)
        files = zip(paths, recordings, strict=True)
        for path, recording in itertools.cycle(files) if loop else files:
            say(f"Playing {path} ({recording.stamps.max():.0f} s)")
            if recording.clock_problem:
                say(recording.clock_problem)
            amplifier.start(recording)
            amplifier.wait()


def play_as_stimulus_app(
    dataset: Dataset,
    name: str | None,
    marker_name: str | None,
    client: Client,
    say: Callable[[str], None],
    repeats: Collection[str] = (),
) -> None:
    """The marker outlet stays silent, because a class marker would give the answer away."""
    _check_alike(dataset.paths, dataset.recordings)
    app, truth = StimulusApp(client, say), {trial.trial_id: trial.label for trial in dataset.trials}
    truth |= dict.fromkeys(repeats)
    # The same recording can be played twice in one session.
    prefix = secrets.token_hex(3)
    with Amplifier(dataset.recordings[0], name, marker_name=marker_name, autostart=False) as amplifier:
        await_stream(client)
        amplifier.wait_for_consumers(LISTENER_SECONDS)
        for path, recording, timeline in zip(dataset.paths, dataset.recordings, dataset.timeline, strict=True):
            say(f"Playing {path} ({recording.stamps.max():.0f} s)")
            amplifier.start(replace(recording, markers=[]))
            for timed in timeline:
                app.follow(timed.time - amplifier.now())
                fields = timed.command.model_dump(exclude_none=True, exclude={"id"})
                own_id = fields.get("trial_id") or fields["selection_id"]
                fields |= {key: f"{prefix}:{fields[key]}" for key in ("trial_id", "selection_id") if key in fields}
                answer = dataset.answers[own_id].label if own_id in dataset.answers else None
                if isinstance(timed.command, AnnounceTrial):
                    fields["onset"] = amplifier.lsl_time(timed.time)
                    app.expect(fields["trial_id"], truth[own_id], answer)
                elif isinstance(timed.command, OpenSelection):
                    app.offer(fields["selection_id"], answer)
                client.send(fields.pop("type"), **fields)
            while amplifier.playing:
                app.follow(0.05)
            amplifier.wait()
        app.finish()
    app.summarize()
    if repeats:
        say(f"{len(repeats)} trials were the same signal as earlier ones, and were not scored.")


def check_replay(dataset: Dataset, config: Config) -> set[str]:
    """A replay may lack a class, and may play a recording again. Gives the ids of the trials that then come again."""
    refuse_mistyped(dataset, config)
    files = index_files(dataset, config)
    refuse_own_prior(dataset, files, config)
    return set(find_repeats(files, config))


def _in_declared_units(recording: Recording) -> Recording:
    """A file may state a wrong unit, or none. The daemon would put that right, but other listeners would not."""
    description = recording.description
    picks = [index for index in ChannelTable(description, StreamSettings()).by_name() if description.units[index]]
    scale = Scale([description.units[index] for index in picks], None, description.rate)
    scale.observe(recording.data[: round(60 * description.rate), picks])
    if scale.correction == 1:
        return recording
    data = recording.data.astype(np.float32)
    data[:, picks] *= scale.correction
    return replace(recording, data=data)


def _check_alike(paths: Sequence[Path], recordings: Sequence[Recording]) -> None:
    first = recordings[0].description
    for path, recording in zip(paths, recordings, strict=True):
        if (recording.description.labels, recording.description.rate) != (first.labels, first.rate):
            raise InputError(
                f"{path}: its channels or rate differ from those of {paths[0]}, so one amplifier cannot play both"
            )
