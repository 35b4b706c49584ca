"""A person spells with no calibration, on a simulated signal whose windows overlap."""

import itertools
import json

import mne
import numpy as np
import pytest
import tomli_w
from bcid.paradigms.p300.response import CHANGED, GAINS, FlashSums, Response, flash_weights
from scipy.linalg import null_space
from scipy.signal import lfilter
from scipy.stats import multivariate_normal
from support.commands import bcid
from support.signals import CHANNELS, P300, RATE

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


def letter(meant, seed, groups=ROWS_AND_COLUMNS, rounds=15, wave=WAVE):
    """What each flash lights, and a signal that goes on for a window after the last one."""
    rng = np.random.default_rng(seed)
    flashes = [groups[index] for _ in range(rounds) for index in rng.permutation(len(groups))]
    signal = 4 * lfilter([1], [1, -0.7], rng.standard_normal((len(flashes) * STEP + RATE, 4)), axis=0)
    for index, lit in enumerate(flashes):
        signal[index * STEP :][:RATE] += wave * (meant in lit)
    return flashes, signal.astype(np.float32)


def spell(it, meant, seed, groups=ROWS_AND_COLUMNS, rounds=15, wave=WAVE, gains=1, late=None, **fields):
    """Flashes until the selection ends, and gives its event. `late` is what 12 further flashes light."""
    name, (flashes, signal) = str(seed), letter(meant, seed, groups, rounds, wave)
    it.ok("selection", selection_id=name, options=sorted(set().union(*groups)), max_trials=len(flashes), **fields)
    pieces = iter(np.split(signal * np.float32(gains), len(signal) // STEP))
    for lit in itertools.chain(flashes, itertools.repeat(None)):
        if lit:
            it.ok("trial", onset=it.now, selection_id=name, lit=lit)
        it.push(next(pieces))
        if ended := [event for event in it.of("selection") if event["selection_id"] == name]:
            break
    for index in range(12 * bool(late)):
        it.ok("trial", onset=it.now + index / 8, selection_id=name, lit=late)
    it.push(letter(None, (seed, 1), rounds=3 if late is not None else 1)[1] * np.float32(gains))
    return ended[0]


def spell_word(it, word, first_seed=0, **options):
    return [spell(it, meant, first_seed + place, **options) for place, meant in enumerate(word)]


def text(ends):
    return "".join(end["choice"] if end["reason"] == "confident" else "?" for end in ends)


def response(it):
    """The weights on a row by which flashes are scored."""
    learned = it.engine.session.decoder.model.for_selections
    return learned.axes @ learned.mean


def test_the_bayes_factor_is_that_of_a_gaussian_model_with_level_and_response_integrated_out():
    rng = np.random.default_rng(0)
    scores, lit = rng.normal(size=(14, 3)), rng.random((14, 4)) * (rng.random((14, 4)) < 0.3)
    model = Response(np.zeros(3), np.eye(3), rng.normal(size=3), *rng.random((2, 3)))
    weights, level_free = flash_weights(scores), null_space(np.ones((1, 14))).T
    noise = level_free / weights @ level_free.T

    def density(attended, gain, variances=model.variance):
        design = level_free @ attended
        axes = zip(scores.T, model.mean, variances, strict=True)
        return np.prod([
            multivariate_normal.pdf(level_free @ axis, gain * mean * design, noise + spread * np.outer(design, design))
            for axis, mean, spread in axes
        ])  # fmt: skip

    usual = np.array([np.mean([density(attended, gain) for gain in GAINS]) for attended in lit.T])
    changed = np.array([density(attended, 0, model.first_variance) for attended in lit.T])
    factors = ((1 - CHANGED) * usual + CHANGED * changed) / density(np.zeros(14), 0)
    sums = FlashSums(4, 3).add(scores[:5], lit[:5]).add(scores[5:], lit[5:])
    assert model.log_factors(sums.contrast()) == pytest.approx(np.log(factors))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_new_person_spells_without_a_label_and_gets_faster(lab, layout):
    it = lab(task=P300)
    ends = spell_word(it, "FACADE", groups=LAYOUTS[layout])
    assert text(ends) == "FACADE" and it.n_labels == 0
    assert np.mean([end["n_trials"] for end in ends[-3:]]) < 0.7 * ends[0]["n_trials"]


def test_spelling_teaches_the_predictions_of_single_flashes_too(lab):
    it = lab(task=P300)
    spell_word(it, "FACADE")
    n_before, (flashes, _) = len(it.of("prediction")), letter("H", 9, rounds=6)
    spell(it, "H", 9, rounds=6, confidence=1.0)
    proba = np.array([event["proba"]["target"] for event in it.of("prediction")[n_before:]])
    is_target = np.array(["H" in lit for lit in flashes])
    assert proba[is_target].mean() > 3 * proba[~is_target].mean()


@pytest.mark.parametrize("before", ["", "BIG"])
def test_looking_away_gives_no_confident_letter_and_spoils_nothing(lab, before):
    it = lab(task=P300)
    spell_word(it, before)
    assert text(spell_word(it, [None] * 6, 10, rounds=8)) == "?" * 6
    ends = spell_word(it, "FACE", 20)
    assert text(ends) == "FACE" and np.mean([end["n_trials"] for end in ends[1:]]) < 30


def test_a_prior_does_not_answer_for_a_person_who_looks_away(lab):
    it = lab(task=P300)
    ends = spell_word(it, [None] * 8, groups=[["y"], ["n"]], rounds=6, prior={"y": 0.99})
    assert [end["choice"] for end in ends] == [None] * 8


def test_a_wrong_first_letter_does_not_lock_in(lab):
    it = lab(task=P300)
    # An artifact happens to follow the flashes of one key.
    assert text([spell(it, "I", 50, wave=OTHER_WAVE)]) == "I"
    assert text(spell_word(it, "FACADE")) == "FACADE"


def test_a_label_an_undo_and_a_correction_each_revise_what_a_letter_taught(lab):
    it = lab(task=P300)
    spell_word(it, "FACE")
    unlabelled = response(it)
    it.ok("label", selection_id="0", label="G")
    misled = response(it)
    it.ok("undo", selection_id="0")
    assert np.array_equal(response(it), unlabelled)
    it.ok("label", selection_id="0", label="F")
    corrected = response(it)
    assert np.linalg.norm(misled) < 0.8 * min(np.linalg.norm(unlabelled), np.linalg.norm(corrected))
    it.start()
    assert np.array_equal(response(it), corrected)


def test_flashes_after_a_decision_teach_nothing_until_the_letter_is_labelled(lab):
    it, taught = lab(task=P300), []
    for person, late in enumerate([[], ["A", "B"]]):
        session = it.ok("session", profile=f"p{person}")["session"]
        ends = spell_word(it, "FAD", late=late)
        taught.append(([end["proba"]["D"] for end in ends], response(it), it.engine.session.decoder.alignment["usual"]))
        it.ok("label", selection_id="1", label="A", session=session)
        taught.append(it.n_labels)
    for without, with_late in zip(taught[0], taught[2], strict=True):
        assert with_late == pytest.approx(without, rel=1e-6)
    assert taught[3] == taught[1] + 12


def test_an_electrode_with_a_huge_gain_does_no_harm(lab):
    assert text(spell_word(lab(task=P300), "FACE", gains=[3000, 1, 1, 1])) == "FACE"


def test_hidden_answers_have_no_effect_without_labels(tmp_path):
    def evaluate(answers):
        signals, markers = [], []
        for place, (meant, answer) in enumerate(zip("FAD", answers, strict=True)):
            start, name = sum(map(len, signals)) / RATE, {"selection_id": str(place)}
            flashes, signal = letter(meant, place, rounds=10)
            markers.append((start, {"type": "selection", **name, "options": GRID.ravel().tolist(), "label": answer}))
            markers += [(start + i / 8, {"type": "trial", **name, "lit": lit}) for i, lit in enumerate(flashes) if i]
            signals.append(signal)
        raw = mne.io.RawArray(
            1e-6 * np.vstack(signals).T, mne.create_info(list(CHANNELS), RATE, "eeg"), verbose="error"
        )
        raw.set_annotations(mne.Annotations([t for t, _ in markers], 0, [json.dumps(body) for _, body in markers]))
        raw.save(file := tmp_path / f"{answers}_raw.fif", verbose="error")
        bcid("evaluate", config, file, "--labels", 0, "--no-controls", "--selections", rows)
        return [json.loads(line) for line in rows.read_text(encoding="utf-8").splitlines()]

    config, rows = tmp_path / "c.toml", tmp_path / "rows.jsonl"
    config.write_text(tomli_w.dumps(P300), encoding="utf-8")
    true = evaluate("FAD")
    assert [row["choice"] for row in true] == list("FAD") and evaluate("BIG") == true
