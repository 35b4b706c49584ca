"""A simulated person at a speller, whose flashes' windows overlap."""

import itertools

import numpy as np
from scipy.signal import lfilter

from support.signals import RATE

STEP = RATE // 8
TIMES = np.arange(RATE) / RATE
WAVE = np.outer(np.exp(-(((TIMES - 0.35) / 0.06) ** 2)), [0, 9, -3, 9])
OTHER_WAVE = np.outer(np.exp(-(((TIMES - 0.25) / 0.05) ** 2)), [14, 0, -14, 0])
GRID = np.reshape(list("ABCDEFGHI"), (3, 3))
ROWS_AND_COLUMNS = [*GRID.tolist(), *GRID.T.tolist()]
LAYOUTS = {
    "rows and columns": ROWS_AND_COLUMNS,
    "single keys": [[key] for key in "ABCDEF"],
    "uneven groups": [list(group) for group in ("ABG", "BC", "CDE", "A", "EFGH", "DH", "BF")],
}


def letter(meant, seed, groups=ROWS_AND_COLUMNS, rounds=15, wave=WAVE, stray=0.0):
    """What each flash lights, and a signal that goes on for a window after the last one.

    `stray` is the share of flashes that evoke the response whatever they light.
    """
    rng = np.random.default_rng(seed)
    flashes = [groups[index] for _ in range(rounds) for index in rng.permutation(len(groups))]
    signal = 4 * lfilter([1], [1, -0.7], rng.standard_normal((len(flashes) * STEP + RATE, 4)), axis=0)
    for index, lit in enumerate(flashes):
        signal[index * STEP :][:RATE] += wave * (meant in lit or rng.random() < stray)
    return flashes, signal.astype(np.float32)


def spell(it, meant, seed, groups=ROWS_AND_COLUMNS, rounds=15, wave=WAVE, stray=0.0, gains=1, late=None, **fields):
    """Flashes until the selection ends, and gives its event. `late` is what 12 further flashes light."""
    name, (flashes, signal) = str(seed), letter(meant, seed, groups, rounds, wave, stray)
    it.ok("selection", selection_id=name, options=sorted(set().union(*groups)), max_trials=len(flashes), **fields)
    n_before = len(it.of("selection"))
    pieces = iter(np.split(signal * np.float32(gains), len(signal) // STEP))
    for lit in itertools.chain(flashes, itertools.repeat(None)):
        if lit:
            it.ok("trial", onset=it.now, selection_id=name, lit=lit)
        it.push(next(pieces))
        if ended := it.of("selection")[n_before:]:
            break
    for index in range(12 * bool(late)):
        it.ok("trial", onset=it.now + index / 8, selection_id=name, lit=late)
    it.push(letter(None, (seed, 1), rounds=3 if late is not None else 1)[1] * np.float32(gains))
    return ended[0]


def spell_word(it, word, first_seed=0, **options):
    return [spell(it, meant, first_seed + place, **options) for place, meant in enumerate(word)]


def text(ends):
    return "".join(end["choice"] if end["reason"] == "confident" else "?" for end in ends)
