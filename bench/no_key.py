"""How often a person who looks at no key gets a confident choice: no_key.py CONFIG FOLDER

Each person's recording is first played as it is, with no labels, and the model is then frozen. No public recording has
trials without a key, so two stand in. Played backwards, the EEG has the spectrum of a response, but follows no code.
With each key's mean taken off, it has the background alone.
"""

import argparse
import tomllib
from dataclasses import replace
from pathlib import Path

import numpy as np
from bcid.io.recordings import Recording
from bcid.protocol.events import Prediction
from player import Player, read_people


def confident_share(player: Player, recording: Recording) -> float:
    player.load(recording)
    events = []
    for onset, _ in recording.markers:
        events += player.play_until(onset)
        player.send("trial", onset=player.origin + onset)
    events += player.play_until(np.inf)
    best = [max(event.proba.values()) for event in events if isinstance(event, Prediction)]
    return float(np.mean(np.array(best) >= player.config.selection.confidence))


def background(recording: Recording, seconds: float) -> Recording:
    """Scaled back to the power that the mean took of the noise."""
    data, keys = recording.data.copy(), np.array([key for _, key in recording.markers])
    firsts = recording.stamps.searchsorted([onset - 1e-6 for onset, _ in recording.markers])
    windows = firsts[:, None] + np.arange(round(seconds * recording.description.rate))
    for key in set(keys):
        trials = data[windows[keys == key]]
        data[windows[keys == key]] = (trials - trials.mean(0)) * np.sqrt(len(trials) / (len(trials) - 1))
    return replace(recording, data=data)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config", type=Path)
    parser.add_argument("folder", type=Path)
    args = parser.parse_args()
    print("person  as recorded  background  backwards")
    for name, (recording, *_) in read_people(args.folder).items():
        player = Player(tomllib.loads(args.config.read_text(encoding="utf-8")))
        attending = confident_share(player, recording)
        player.send("mode", mode="frozen")
        stand_ins = background(recording, player.config.trial.stop), replace(recording, data=recording.data[::-1])
        print(f"{name:6} {attending:12.0%}", *(f"{confident_share(player, each):10.0%}" for each in stand_ins))
