from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from bcid.offline.scoring import chance, score
from bcid.study.group import Group
from bcid.study.plan import Plan, Setting
from bcid.study.statistics import chosen_by_others, estimate, holm, paired_p
from scipy import stats


def group_of(scores, budgets=(0,), statuses=None):
    """`scores` is (people, settings, budgets)."""
    rows = [
        {"person": f"p{p}", "setting": f"s{s}", "labels": budgets[b], "metric": "AUC", "score": value, "chance": 0.5}
        | {"status": (statuses or {}).get((p, s, b), "ok"), "log_loss": 1 - value, "n_labels": 0}
        for (p, s, b), value in np.ndenumerate(scores)
    ]
    settings = [Setting(f"s{s}", None, Path(), {}) for s in range(scores.shape[1])]
    return Group(Plan([None] * len(scores), settings, list(budgets)), rows)


def test_means_and_comparisons_are_scipys_on_the_people_who_have_both_scores():
    scores = np.random.default_rng(0).normal(0.7, 0.05, (7, 2, 2))
    group = group_of(scores, (0, 9), {(0, 0, 1): "short", (1, 1, 0): "failed", (2, 0, 0): "partial"})
    assert [row["n"] for row in group.summary] == [7, 6, 6, 7]
    low, high = stats.ttest_1samp(scores[1:, 0, 1], 0).confidence_interval()
    assert [group.summary[1][key] for key in ("low", "high")] == pytest.approx([low, high])
    but_one = np.delete(scores, 1, 0)
    pairs = [(scores[1:, 0, 1], scores[1:, 0, 0]), (but_one[:, 1, 0], but_one[:, 0, 0]), scores[1:, ::-1, 1].T]
    for row, (ours, theirs) in zip(group.comparisons, pairs, strict=True):
        test = stats.ttest_rel(ours, theirs)
        assert [row["p"], row["low"], row["high"]] == pytest.approx([test.pvalue, *test.confidence_interval()])
        assert (row["n"], row["n_better"]) == (6, (ours > theirs).sum())
    smallest = min(group.comparisons, key=lambda row: row["p"])
    assert smallest["p_holm"] == pytest.approx(min(1, 3 * smallest["p"]))


def test_holms_correction_by_hand():
    assert holm([0.04, 0.01, 0.03, 0.005, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.6])
    assert holm([0.6, 0.7]) == [1, 1] and holm([]) == []


def test_people_who_do_not_differ_give_no_certainty():
    assert estimate([1.0, 1.0]).low is None and estimate([0.7]).low is None and estimate([]).mean is None
    assert estimate([0.6, 1.0]).high == 1
    assert paired_p(np.full(3, 0.2)) == stats.binomtest(3, 3).pvalue
    assert paired_p(np.zeros(3)) == 1 and paired_p(np.ones(1)) is None


@pytest.mark.parametrize("y", [[0, 0, 0, 0, 0, 1, 1], [0, 0, 0, 1, 1, 2, 2]])
def test_chance_has_the_mean_and_spread_of_every_shuffle(y):
    proba = np.random.default_rng(1).dirichlet(np.ones(max(y) + 1), len(y))
    proba[:2] = 1 / proba.shape[1]
    shuffled = [score(proba, np.array(each)).value for each in set(permutations(y))]
    assert chance(proba, np.array(y)) == pytest.approx(
        (np.mean(shuffled), np.mean(shuffled) + 1.644854 * np.std(shuffled))
    )


def test_a_winner_among_equal_settings_gains_only_on_those_who_chose_it():
    studies = np.random.default_rng(2).normal(0.7, 0.05, (150, 6, 12))
    left_out = [scores[range(6), chosen_by_others(scores, -scores)].mean() for scores in studies]
    assert np.mean(left_out) == pytest.approx(0.7, abs=0.007) and studies.mean(1).max(1).mean() > 0.725


def test_nobody_chooses_their_own_setting():
    winner = group_of(np.array([[0.6, 0.9], [0.6, 0.5], [0.7, 0.6]])[..., None]).winner
    assert (winner.setting, winner.choices) == ("s1", {"s0": 1, "s1": 2})
    assert [winner.own_score, winner.left_out.mean] == pytest.approx([2.0 / 3, 1.7 / 3])
