"""Bayesian classifiers. They are registered by path, as all but the default one import scikit-learn."""

HEADS = {
    **dict.fromkeys(["auto", "mixture_softmax"], "bcid.heads.mixture_softmax:MixtureSoftmax"),
    "lda": "bcid.heads.discriminant_analysis:BayesianLDA",
    "qda": "bcid.heads.discriminant_analysis:BayesianQDA",
    "softmax": "bcid.heads.softmax_regression:BayesianSoftmax",
    "sts": "bcid.heads.softmax_regression:BayesianSTS",
}
