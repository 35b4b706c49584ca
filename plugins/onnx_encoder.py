"""A feature extractor: a frozen ONNX model's embedding. It needs `pip install '.[onnx]'` from bcid's folder.

[features]
extractor = "plugins/onnx_encoder.py"
settings = { model = "encoder.onnx" }
"""

from pathlib import Path

import numpy as np
import onnxruntime
from bcid.arrays import Floats
from bcid.features.base import Extractor, TrialLayout
from pydantic import PositiveFloat


class OnnxEncoder(Extractor):
    """The model takes one float32 input of shape (batch, channels, samples), and its first output is the embedding.

    Windows are in microvolts, and are multiplied by `scale`: give 1e-6 for a model that was trained on volts.
    """

    def __init__(self, layout: TrialLayout, model: Path, scale: PositiveFloat = 1.0) -> None:
        super().__init__(layout)
        options = onnxruntime.SessionOptions()
        # Its worker threads spin between trials, which would take a core from the daemon.
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(model.read_bytes(), options, providers=["CPUExecutionProvider"])
        self._scale = scale
        inputs, given = self._session.get_inputs(), [1, len(layout.channels), layout.n_samples]
        if len(inputs) != 1 or inputs[0].type != "tensor(float)":
            raise ValueError(f"{model.name} must take exactly one input, of type float32")
        self._input, wanted = inputs[0].name, inputs[0].shape
        if len(wanted) != 3 or any(
            isinstance(size, int) and size != ours for size, ours in zip(wanted, given, strict=True)
        ):
            raise ValueError(
                f"{model.name} takes the shape {wanted}, but a window is (batch, channels, samples) = {given}"
            )

    def summarize(self, window: Floats) -> Floats:
        batch = (window[None] * self._scale).astype(np.float32)
        return self._session.run(None, {self._input: batch})[0].astype(np.float64).ravel()
