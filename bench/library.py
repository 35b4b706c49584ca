"""Times the library's public calls on synthetic two-class rows, on one BLAS thread.

    python bench/library.py [--heads lda,mixture_softmax] [--features 16,250,2080] [--labels 20,2000]

Figures are milliseconds of CPU. The peers' columns need `pip install '.[bench]'`.
Each head and size runs in a process of its own, so that the peak memory is its own. It includes the pool itself.
"""

import argparse
import importlib.util
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import numpy as np
from bcid.active_learning import calibration_sufficient, should_query, suggest_next_trial
from bcid.heads import HEADS
from bcid.personalizer import make_head
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

POOLS = (100, 10_000)
DRAWS = 256


def rows(n_rows: int, n_features: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    X, y = np.random.default_rng(seed).standard_normal((n_rows, n_features)), np.arange(n_rows) % 2
    X += (y[:, None] - 0.5) * 2.5 / np.sqrt(n_features)
    return X, y


def milliseconds(call: Callable[[], object], budget: float = 0.2) -> float:
    """The median of as many calls as fit in the budget, and at least one."""
    times: list[float] = []
    while sum(times) < budget and len(times) < 200:
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1e3 * statistics.median(times)


def one_more_label(name: str, n_labels: int, n_features: int) -> float:
    """From a label to a model ready to predict: the mean over a run of labels that includes its share of refits."""
    n_more = {"lda": 4, "qda": 4, "sts": min(n_labels // 4, 32)}.get(name, n_labels // 4)
    X, y = rows(n_labels + n_more, n_features, 0)
    means: list[float] = []
    while sum(means) * n_more < 0.1 and len(means) < 15:
        head = make_head(name).fit(X[:n_labels], y[:n_labels])
        head.snapshot()
        start = time.process_time()
        for index in range(n_labels, len(X)):
            head.partial_fit(X[index : index + 1], y[index : index + 1]).snapshot()
        means.append((time.process_time() - start) / n_more)
        del head
    return 1e3 * statistics.median(means)


def ours(name: str, n_features: int, n_labels: int) -> dict[str, float]:
    figures = {"label": one_more_label(name, n_labels, n_features)}
    X, y = rows(n_labels, n_features, 0)
    head, row = make_head(name).fit(X, y), X[:1].copy()
    del X
    head.snapshot()
    figures["predict"] = milliseconds(partial(head.predict_proba, row))
    figures["should_query"] = milliseconds(partial(should_query, head, row, threshold=0.8))
    for size in POOLS:
        pool, _ = rows(size, n_features, 1)
        for strategy in ("entropy", "bald", "ucb", "nipv"):
            figures[f"{strategy} {size}"] = milliseconds(partial(suggest_next_trial, head, pool, strategy, 4, DRAWS))
        stability = partial(calibration_sufficient, head, pool, previous=head.snapshot())
        figures[f"stability {size}"] = milliseconds(stability)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {**figures, "peak MB": peak / (1e6 if sys.platform == "darwin" else 1e3)}


def peers(n_features: int, n_labels: int) -> dict[str, float]:
    """scikit-learn's shrinkage LDA, and scikit-activeml on its cheapest classifiers, fitted beforehand.

    Its BALD takes draws from the Parzen window classifier, the one that can give them without an ensemble.
    """
    X, y = rows(n_labels, n_features, 0)
    lda = LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto")
    figures = {"label": milliseconds(partial(lda.fit, X, y))}
    figures["predict"] = milliseconds(partial(lda.predict_proba, X[:1]))
    if not importlib.util.find_spec("skactiveml"):
        return figures
    from skactiveml.classifier import ParzenWindowClassifier, SklearnClassifier
    from skactiveml.pool import GreedyBALD
    from skactiveml.stream import FixedUncertainty

    wrapped = SklearnClassifier(lda, classes=[0, 1]).fit(X, y)
    gate = FixedUncertainty(classes=[0, 1], budget=0.2, random_state=0)
    figures["should_query"] = milliseconds(partial(gate.query, X[:1], clf=wrapped))
    parzen = ParzenWindowClassifier(classes=[0, 1], class_prior=1, metric_dict={"gamma": 1 / n_features}).fit(X, y)
    bald = GreedyBALD(
        sample_predictions_method_name="sample_proba", sample_predictions_dict={"n_samples": DRAWS}, random_state=0
    )
    for size in POOLS:
        pool, _ = rows(size, n_features, 1)
        query = partial(bald.query, X, y, ensemble=parzen, fit_ensemble=False, candidates=pool, batch_size=4)
        figures[f"bald {size}"] = milliseconds(query)
    return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    heads = ",".join(name for name in HEADS if name != "auto")
    for name, default in (("heads", heads), ("features", "16,250,2080"), ("labels", "20,2000")):
        parser.add_argument(f"--{name}", default=default, type=lambda text: text.split(","))
    options = parser.parse_args()
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as worker:
        for n_features in map(int, options.features):
            for n_labels in map(int, options.labels):
                table = {name: worker.apply(ours, (name, n_features, n_labels)) for name in options.heads}
                table["peer"] = worker.apply(peers, (n_features, n_labels))
                print(f"\n{f'{n_features} features, {n_labels} labels':28}", *(f"{name:>10}" for name in table))
                for call in table[options.heads[0]]:
                    cells = (f"{each[call]:10.3f}" if call in each else " " * 10 for each in table.values())
                    print(f"{call:28}", *cells, flush=True)


if __name__ == "__main__":
    main()
