"""Times `bcid.Decoder` beside a pyRiemann pipeline, on noise and one BLAS thread. Needs `pip install '.[bench]'`.

    python bench/estimator.py

Figures are milliseconds of CPU, the best of three.
"""

import os
import time
from collections.abc import Callable
from functools import partial

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", MKL_NUM_THREADS="1")

import mne
import numpy as np
from bcid import Decoder
from pyriemann.estimation import Covariances, XdawnCovariances
from pyriemann.tangentspace import TangentSpace
from scipy.signal import butter, sosfilt
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

RATE = 250
CASES = [("motor_imagery", 8, 40), ("motor_imagery", 64, 500), ("p300", 8, 240), ("p300", 64, 3000)]


def milliseconds(call: Callable[[], object]) -> float:
    times = []
    for _ in range(3):
        start = time.process_time()
        call()
        times.append(time.process_time() - start)
    return 1000 * min(times)


def main() -> None:
    print("| Paradigm | Channels | Epochs | `fit` | `predict_proba`, all | One epoch |\n|---|---|---|---|---|---|")
    for paradigm, n_channels, n_epochs in CASES:
        is_p300, rng = paradigm == "p300", np.random.default_rng(0)
        names = mne.channels.make_standard_montage("biosemi64").ch_names[:: 64 // n_channels]
        sections = butter(4, (1, 20) if is_p300 else (10, 30), "bandpass", fs=RATE, output="sos")
        X = sosfilt(sections, rng.normal(0, 20, (n_epochs, n_channels, 200 if is_p300 else 750)))
        y = rng.permutation(np.resize(["target", *["nontarget"] * 5] if is_p300 else ["left", "right"], n_epochs))
        covariances = XdawnCovariances(4, estimator="oas") if is_p300 else Covariances("oas")
        peer = make_pipeline(covariances, TangentSpace(), LogisticRegression())
        figures = [
            [
                milliseconds(partial(*call))
                for call in ((each.fit, X, y), (each.predict_proba, X), (each.predict_proba, X[:1]))
            ]
            for each in (Decoder(paradigm, info=mne.create_info(names, RATE, "eeg")), peer)
        ]
        cells = (
            f"{float(f'{ours:.2g}'):g} / {float(f'{theirs:.2g}'):g}" for ours, theirs in zip(*figures, strict=True)
        )
        print(f"| `{paradigm}` | {n_channels} | {n_epochs} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
