"""`bcid evaluate --sweep`: several settings on the same trials, and whether the best is more than luck."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from joblib import Parallel, cpu_count, delayed
from scipy.stats import studentized_range

from bcid.config.schema import Config
from bcid.errors import ConfigError, InputError
from bcid.io.logs import configure_logging
from bcid.io.pipelines import load_pipeline
from bcid.offline.dataset import read_dataset
from bcid.offline.evaluate import evaluate
from bcid.offline.missing_classes import AbsentClass
from bcid.offline.playback import Budget, rejections
from bcid.offline.scoring import Score, describe_gaps, log_loss, score

CONFIDENCE = 0.95


@dataclass(frozen=True)
class Variant:
    overrides: tuple[str, ...]
    config: Config


@dataclass(frozen=True)
class Tried:
    """With several budgets, each figure is their mean."""

    variant: Variant
    score: Score
    log_loss: float
    n_labels: float
    n_rejected: int
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Sweep:
    ranking: list[Tried]
    """Best first."""
    failed: list[tuple[Variant, str]]

    def lead_over(self, other: Tried) -> Score:
        return self.ranking[0].score - other.score

    def is_within_noise(self, other: Tried) -> bool:
        """Tukey's range test on the paired difference, which allows for the best having been picked from many."""
        lead = self.lead_over(other)
        dof = max(1, len(lead.y) - len(np.unique(lead.y)))
        return lead.value <= _errors_needed(len(self.ranking), dof) * lead.error


@cache
def _errors_needed(n_variants: int, dof: int) -> float:
    return float(studentized_range.ppf(CONFIDENCE, n_variants, dof)) / math.sqrt(2)


def sweep(
    variants: Sequence[Variant],
    folder: Path,
    files: Sequence[Path],
    budgets: Sequence[Budget],
    holdout: float,
    n_jobs: int | None,
    advance: Callable[[float], None],
) -> Sweep:
    """A variant that does not fit the recordings is set aside. Ties go to the lower log loss."""
    tried, failed = [], []
    tasks = (delayed(_attempt)(variant, folder, files, budgets, holdout) for variant in variants)
    parallel = Parallel(min(n_jobs or cpu_count(), len(variants)), return_as="generator")
    for variant, result in zip(variants, parallel(tasks), strict=True):
        if isinstance(result, Tried):
            tried.append(result)
        else:
            failed.append((variant, result))
        advance(1 / len(variants))
    if not tried:
        raise failed[0][1]
    loses_class = any(isinstance(error, AbsentClass) for _, error in failed)
    if loses_class or not all(np.array_equal(each.score.y, tried[0].score.y) for each in tried):
        raise ConfigError("--sweep: these settings change which trials there are, so their scores cannot be compared")
    tried.sort(key=lambda each: (-round(each.score.value, 9), each.log_loss))
    return Sweep(tried, [(variant, str(error)) for variant, error in failed])


def _attempt(
    variant: Variant, folder: Path, files: Sequence[Path], budgets: Sequence[Budget], holdout: float
) -> Tried | ConfigError | InputError:
    configure_logging(variant.config.log.level)
    try:
        pipeline = load_pipeline(variant.config, folder)
        evaluation = evaluate(pipeline, read_dataset(variant.config, files), budgets, holdout, controls=False)
    except (ConfigError, InputError) as error:
        return error
    passes = [group["gate"] for group in evaluation.passes]
    tables = [evaluation.scored(one) for one in passes]
    gaps = describe_gaps(tables[0][1], pipeline.classes)
    if not (scores := [result for table in tables if (result := score(*table))]):
        return InputError(f"{gaps} Give more recordings, or a larger --holdout")
    return Tried(
        variant,
        Score(np.mean([each.values for each in scores], axis=0), scores[0].y, scores[0].leverage),
        float(np.mean([log_loss(*table) for table in tables])),
        float(np.mean([one.n_labels for one in passes])),
        rejections(passes[0].outcomes).total(),
        tuple(filter(None, (gaps, evaluation.caveat))),
    )
