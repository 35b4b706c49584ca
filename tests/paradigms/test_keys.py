"""A selection's evidence among keys, against likelihood ratios that are known."""

import numpy as np
import pytest
from bcid.paradigms.keys import KeyEvidence, KeyFit, KeyPrior
from bcid.paradigms.selection import PredictedTrial
from bcid.protocol.commands import OpenSelection

CLASSES = (*"abcd", "rest")
RATIOS = np.array([3.0, 0.5, 0.2, 0.1, 1.0])


def standing_after(joint, length):
    selection = OpenSelection(selection_id="s", options=CLASSES)
    evidence = KeyEvidence(selection, CLASSES, "rest", KeyPrior(0.8, rest_odds=4, rest_waits=True))
    for onset in range(2):
        evidence.add(PredictedTrial(onset, (), np.array([length]), joint / joint.sum(), KeyFit(whole_length=10)))
    return evidence.standing()


def test_the_prior_of_rest_in_whole_trials_does_not_count_as_evidence():
    standing = standing_after(RATIOS * [1 / 8, 1 / 8, 1 / 8, 1 / 8, 1 / 2], 10)
    assert standing.proba == pytest.approx(RATIOS**2 / (RATIOS**2).sum())


def test_a_trial_that_was_cut_short_claims_no_more_than_its_likelihood_ratio():
    standing = standing_after(0.2 * RATIOS * [1 / 4, 1 / 4, 1 / 4, 1 / 4, 0] + 0.8 / 5, 9)
    assert 0 < standing.log_likelihood[0] - standing.log_likelihood[-1] < 2 * np.log(RATIOS[0])
    assert not standing.stands_out[:4].any()


def test_a_model_that_knows_nothing_gives_no_evidence():
    standing = standing_after(np.ones(5), 10)
    assert standing.proba == pytest.approx(np.full(5, 0.2)) and not standing.stands_out[:4].any()
