"""A real-time brain-computer interface daemon that asks for few labels."""

from typing import TYPE_CHECKING

from bcid.lazy import lazy_exports

if TYPE_CHECKING:
    from bcid.active_learning.stopping import calibration_sufficient
    from bcid.heads.lda import BayesianLDA
    from bcid.heads.qda import BayesianQDA
    from bcid.heads.softmax import BayesianSoftmax
    from bcid.heads.sts import BayesianSTS
    from bcid.personalizer import Personalizer, wrap

__all__ = [
    "BayesianLDA",
    "BayesianQDA",
    "BayesianSTS",
    "BayesianSoftmax",
    "Personalizer",
    "calibration_sufficient",
    "wrap",
]

__getattr__ = lazy_exports(
    __name__,
    {
        "active_learning.stopping": ["calibration_sufficient"],
        "heads.lda": ["BayesianLDA"],
        "heads.qda": ["BayesianQDA"],
        "heads.softmax": ["BayesianSoftmax"],
        "heads.sts": ["BayesianSTS"],
        "personalizer": ["Personalizer", "wrap"],
    },
)
