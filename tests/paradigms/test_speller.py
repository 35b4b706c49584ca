"""A person spells with no calibration."""

import json

import mne
import numpy as np
import pytest
import tomli_w
from bcid.paradigms.p300.evidence import FlashSelector
from bcid.paradigms.p300.response import (
    CHANGED,
    GAINS,
    RECOVERY,
    FlashSums,
    Recovery,
    Response,
    flash_weights,
    with_free_noise,
)
from bcid.paradigms.selection import Standing
from scipy.linalg import null_space
from scipy.optimize import minimize_scalar
from scipy.stats import multivariate_normal, norm
from support.commands import bcid
from support.signals import CHANNELS, P300, RATE
from support.speller import GRID, LAYOUTS, OTHER_WAVE, letter, spell, spell_word, text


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


@pytest.mark.parametrize("scale", [0.5, 1.2, 3.0])
def test_with_free_noise_each_hypothesis_takes_the_likeliest_variance_of_one_or_more(scale):
    rng = np.random.default_rng(0)
    means = np.vstack([1.5 * (rng.random((3, 40)) < 0.2), np.zeros(40)])
    scores = means[0] + scale * rng.normal(size=40)
    usual = norm.logpdf(scores, means).sum(1)
    free = np.array([
        -minimize_scalar(lambda sd, mean: -norm.logpdf(scores, mean, sd).sum(), bounds=(1, 9), args=(mean,)).fun
        for mean in means
    ])  # fmt: skip
    assert with_free_noise(usual[:3] - usual[3], scores @ scores, 40) == pytest.approx(free[:3] - free[3], abs=1e-3)


def test_the_response_recovers_with_the_flashes_since_that_option_was_lit():
    lit, recovery = np.array([[1.0, 0], [1, 1], [0, 0], [0, 0], [1, 0]]), Recovery(2)
    sizes = np.vstack([recovery.sizes(lit[:2]), recovery.sizes(lit[2:])])
    after_one, after_three = 1 - np.exp(-np.array([1, 3]) / RECOVERY)
    np.testing.assert_allclose(sizes, [[1, 0], [after_one, 1], [0, 0], [0, 0], [after_three, 0]])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_new_person_spells_without_a_label_and_gets_faster(lab, layout):
    it = lab(task=P300)
    ends = spell_word(it, "FACADE", groups=LAYOUTS[layout], rounds=25)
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


@pytest.mark.parametrize(
    ("factors", "stated"),
    [([8, 1, 1], [0.8, 0.1, 0.1]), ([2, 0.1, 0.1], None), ([4, 8, 1], None)],
    ids=["agrees", "hardly fits better than noise", "disagrees"],
)
def test_a_weak_guess_that_the_prior_favours_is_stated_by_the_eeg_alone(factors, stated):
    prior = np.array([0.9, 0.05, 0.05])
    standing = Standing(prior * factors / (prior @ factors), prior, np.log(factors), np.zeros(3, bool))
    guess = FlashSelector(("other", "target"), ["target"]).guess(standing, 0)
    assert guess is None if stated is None else guess == pytest.approx(stated)


def test_responses_to_something_else_give_no_confident_letter(lab):
    it = lab(task=P300)
    spell_word(it, "FACADE")
    it.ok("mode", mode="frozen")
    ends = [spell(it, None, 60 + place, [["y"], ["n"]], rounds=10, stray=0.3, prior={"y": 0.99}) for place in range(60)]
    assert text(ends).count("?") >= 0.95 * len(ends)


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
