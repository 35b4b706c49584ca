"""One suite over the built-ins and the example plugins, and proof that it catches broken ones."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
from bcid.config.plugins import BUILT_IN, build, resolve
from bcid.contracts import LAYOUT, ContractError, check_plugin
from bcid.errors import ConfigError
from onnx import TensorProto, helper
from support import ROOT
from support.rows import Fixed

PLUGINS = ROOT / "plugins"
EVERY = [(kind, name) for kind, names in BUILT_IN.items() for name in names]
EVERY += [("features", "band_power.py"), ("stopping", "confident_share.py"), ("paradigms", "errp.py")]
THREE_CLASSES = replace(LAYOUT, classes=("left", "right", "rest"))


@pytest.mark.parametrize(("kind", "name"), EVERY)
def test_it_keeps_its_contract(kind, name):
    check_plugin(kind, name, base_dir=PLUGINS)
    if name not in ("p300", "delta_f_score"):
        check_plugin(kind, name, base_dir=PLUGINS, layout=THREE_CLASSES)


def test_the_onnx_encoder_runs_a_model(tmp_path):
    graph = helper.make_graph(
        [helper.make_node("ReduceL2", ["eeg"], ["length"], axes=[2], keepdims=0)],
        "lengths",
        [helper.make_tensor_value_info("eeg", TensorProto.FLOAT, ["batch", 8, "samples"])],
        [helper.make_tensor_value_info("length", TensorProto.FLOAT, ["batch", 8])],
    )
    onnx.save(helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), tmp_path / "m.onnx")
    arguments = "features", str(PLUGINS / "onnx_encoder.py"), {"model": "m.onnx", "scale": 2}, tmp_path
    check_plugin(*arguments)
    window = np.random.default_rng(0).normal(size=(8, 500))
    found = build(resolve(*arguments), layout=LAYOUT).summarize(window)
    np.testing.assert_allclose(found, 2 * np.linalg.norm(window, axis=1), rtol=1e-5)
    with pytest.raises(ConfigError, match=r"takes the shape \['batch', 8, 'samples'\]"):
        build(resolve(*arguments), layout=replace(LAYOUT, channels=("C3", "C4")))


def test_band_power_is_the_power_of_a_sine_relative_to_its_level():
    extractor = build(resolve("features", "band_power.py", {"bands": [[8, 13], [18, 24]]}, PLUGINS), layout=LAYOUT)
    times = np.arange(500) / 250
    window = np.tile(4 * np.sin(2 * np.pi * 10 * times) + 2 * np.sin(2 * np.pi * 21 * times), (8, 1))
    summary = extractor.summarize(window)
    np.testing.assert_allclose(np.exp(summary[:2]), [4**2 / 2, 2**2 / 2], rtol=1e-3)
    level = extractor.adapt(extractor.start(None), summary)
    np.testing.assert_allclose(extractor.row(level, extractor.summarize(3 * window)), np.log(9), rtol=1e-4)
    with pytest.raises(ConfigError, match="holds no frequency"):
        build(resolve("features", "band_power.py", {"bands": [[200, 300]]}, PLUGINS), layout=LAYOUT)


def test_confident_share_counts_confident_rows():
    model = Fixed.of([[0.95, 0.05], [0.02, 0.98], [0.6, 0.4], [0.15, 0.85]])
    for settings, expected in [({}, (False, 0.5)), ({"confidence": 0.8, "threshold": 0.75}, (True, 0.75))]:
        status = build(resolve("stopping", "confident_share.py", settings, PLUGINS)).check(model, model.pool)
        assert (status.is_sufficient, status.signal) == expected


HEADER = """
import numpy as np
from bcid import BayesianLDA
from bcid.active_learning.scores import Entropy
from bcid.active_learning.stopping import CalibrationStatus, PosteriorStability
from bcid.features.base import Extractor
"""
BROKEN = [
    ("features", "Extractor", "def summarize(self, w): w *= 2; return w.std(1)", "leaves its arguments"),
    ("features", "Extractor", "def summarize(self, w): return np.where(w.any(1), 1.0, np.nan)", "flat"),
    ("features", "Extractor", "n = 0\n def summarize(self, w): self.n += 1; return w[0] + self.n", "alone"),
    (
        "heads",
        "BayesianLDA",
        "def partial_fit(self, X, y, classes): return self.set_params(belief=None).fit(X, y)",
        "every declared class",
    ),
    ("heads", "BayesianLDA", "def _learn(self, X, y): super()._learn(X[-1:], y[-1:])", "at once"),
    ("strategies", "Entropy", "def score(self, p): return p[:, 0] / p[:, 0].sum()", "depends on it alone"),
    ("strategies", "Entropy", "def check_threshold(self, *_): pass", "never fire"),
    ("stopping", "PosteriorStability", "def check(self, *_): return True", "CalibrationStatus"),
    (
        "stopping",
        "PosteriorStability",
        "def check(self, *_): return CalibrationStatus(True, 0, 0.02, self.name)",
        "no labels",
    ),
]


@pytest.mark.parametrize(("kind", "base", "body", "promise"), BROKEN)
def test_a_broken_promise_is_named(tmp_path, kind, base, body, promise):
    (tmp_path / "broken.py").write_text(f"{HEADER}class Broken({base}):\n {body}\n")
    with pytest.raises(ContractError, match=promise):
        check_plugin(kind, "broken.py", base_dir=tmp_path)
