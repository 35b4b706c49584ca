"""Bayesian active learning by disagreement (Houlsby et al. 2011): a label's mutual information with the parameters."""

import numpy as np

from bcid.active_learning.draws import best_first, latent_scores, logit_blocks, pick_jointly
from bcid.active_learning.scores import entropy_bits
from bcid.arrays import Floats, Ints
from bcid.heads.snapshot import Snapshot, softmax

MAX_OUTCOMES = 64
"""A batch's possible labellings are enumerated up to this many, and sampled beyond."""


def information(proba: Floats) -> Floats:
    """Bits for each row, from probabilities of shape (samples, rows, classes): H(mean) - mean H."""
    return np.maximum(entropy_bits(proba.mean(axis=0)) - entropy_bits(proba).mean(axis=0), 0)


class Bald:
    """With `joint`, each further pick tells most beyond the picks before it (BatchBALD; Kirsch et al. 2019)."""

    name = "bald"

    def __init__(self, joint: bool = False) -> None:
        self.joint = joint

    def rank(
        self, snapshot: Snapshot, X: Floats, n: int, n_samples: int, rng: np.random.Generator
    ) -> tuple[Ints, Floats]:
        blocks = logit_blocks(snapshot, X, n_samples, rng, self.joint)
        if not self.joint or n == 1:
            scores = np.concatenate([information(softmax(logits)) for logits in blocks])
            return best_first(scores, n), scores

        latent, proba = zip(*((latent_scores(logits), softmax(logits)) for logits in blocks), strict=True)
        scores = np.concatenate([information(block) for block in proba])
        noise = np.concatenate([entropy_bits(block).mean(axis=0) for block in proba])
        # The probability of each labelling of the batch together with each draw.
        outcomes = np.full((1, n_samples), 1 / n_samples)

        def gains_after(row: int) -> Floats:
            nonlocal outcomes
            block, within = divmod(row, proba[0].shape[1])
            outcomes = _thinned((outcomes[:, None, :] * proba[block][:, within].T).reshape(-1, n_samples), rng)
            chances = outcomes.sum(axis=1)
            given = outcomes / chances[:, None]
            predictives = ((given @ each.transpose(2, 0, 1)).transpose(1, 2, 0) for each in proba)
            return np.concatenate([chances @ entropy_bits(each) for each in predictives]) - noise

        return pick_jointly(scores, np.hstack(latent), n, gains_after), scores


def _thinned(outcomes: Floats, rng: np.random.Generator) -> Floats:
    outcomes = outcomes[outcomes.sum(axis=1) > 0]
    if len(outcomes) <= MAX_OUTCOMES:
        return outcomes
    chances = outcomes.sum(axis=1)
    kept = rng.choice(len(outcomes), MAX_OUTCOMES, p=chances / chances.sum())
    return outcomes[kept] / (chances[kept, None] * MAX_OUTCOMES)
