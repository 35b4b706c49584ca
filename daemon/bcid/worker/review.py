"""Ranks a session's unlabelled trials: on request, and for a queue that refills itself."""

from typing import Any

import numpy as np

from bcid.active_learning import suggest_next_trial
from bcid.config.plugins import build, resolve
from bcid.errors import ConfigError
from bcid.protocol.codec import Refusal, Reply
from bcid.protocol.commands import Suggest
from bcid.storage.store import Record, floats
from bcid.worker.profile import Profile

ROUND_POOL = 256
"""Each refill ranks a fresh random draw of at most this many trials."""


class Reviewer:
    def __init__(self, profile: Profile) -> None:
        self._profile = profile
        self._queue: dict[str, float] = {}
        self._round = 0

    def suggest(self, command: Suggest) -> Reply:
        ranked = self._rank(self._pool(), self._strategy(command.strategy), command.n)
        return {"trial_ids": list(ranked), "scores": list(ranked.values())}

    def review(self) -> Reply:
        pipeline = self._profile.pipeline
        settings, pool = pipeline.config.review, {trial["id"]: trial for trial in self._pool()}
        self._queue = {trial_id: score for trial_id, score in self._queue.items() if trial_id in pool}
        others = [trial for trial_id, trial in pool.items() if trial_id not in self._queue]
        if len(self._queue) < settings.refill_below and others:
            self._round += 1
            drawn = [
                others[index] for index in np.random.default_rng(self._round).permutation(len(others))[:ROUND_POOL]
            ]
            self._queue |= self._rank(drawn, pipeline.review_strategy, settings.batch)
        return {
            "round": self._round,
            "trials": [self._describe(pool[key], score) for key, score in self._queue.items()],
        }

    def _pool(self) -> list[Record]:
        profile = self._profile
        return profile.store.pool(profile.session_key, profile.pipeline.config.review.pool)

    def _strategy(self, name: str | None) -> Any:
        pipeline = self._profile.pipeline
        if name in (None, pipeline.config.review.strategy):
            return pipeline.review_strategy
        if name == pipeline.config.gate.strategy:
            return pipeline.gate_strategy
        try:
            if ".py" in str(name):
                raise ConfigError("only the configuration can name a plugin file")
            return build(resolve("strategies", str(name).lower(), {}, pipeline.folder))
        except ConfigError as error:
            raise Refusal("unknown_strategy", str(error)) from None

    def _rank(self, trials: list[Record], strategy: Any, n: int) -> dict[str, float]:
        trainer = self._profile.trainer
        if not trials or trainer is None:
            return {}
        try:
            result = suggest_next_trial(
                trainer.learner.model.snapshot, trainer.rows(trials), strategy, min(n, len(trials))
            )
        except Exception as error:
            raise Refusal("plugin_error", f"ranking raised {error!r}") from error
        return {trials[index]["id"]: float(result.scores[index]) for index in result.indices}

    def _describe(self, trial: Record, score: float) -> dict[str, Any]:
        proba = dict(zip(self._profile.pipeline.classes, floats(trial["proba"]).tolist(), strict=True))
        return {"trial_id": trial["id"], "onset": trial["onset"], "score": score, "proba": proba}
