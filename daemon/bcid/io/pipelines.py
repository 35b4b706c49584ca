"""Reads the files and plugins that a configuration names."""

import hashlib
import json
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from bcid.active_learning.scores import streaming_strategy
from bcid.config.plugins import build, resolve, takes
from bcid.config.schema import Config
from bcid.engine.pipeline import Pipeline, check_rate
from bcid.errors import ConfigError, naming
from bcid.io.cleaning import read_cleaning
from bcid.io.montages import read_montage
from bcid.io.priors import read_prior
from bcid.paradigms.base import Paradigm
from bcid.preprocessing.montages import Montage

TUNABLE = ("gate", "stopping", "review", "log")


def load_pipeline(config: Config, folder: Path, montage: Montage | None = None) -> Pipeline:
    """Plugin files count from `folder`, the configuration's own. A `montage` that is given is not read again."""

    def plugin(key: str, kind: str, name: str, settings: dict[str, Any], found: Any = None) -> partial[Any]:
        with naming(key):
            return resolve(kind, name, settings, folder, found)

    paradigm, features = config.task(), config.features
    gate, review, stopping, n_classes = config.gate, config.review, config.stopping, len(config.classes)
    scorer = plugin("gate.strategy", "strategies", gate.strategy, gate.settings)
    with naming("gate.strategy", ValueError):
        strategy = streaming_strategy(build(scorer))
    if gate.threshold is not None:
        with naming("gate.threshold", ValueError):
            strategy.check_threshold(gate.threshold, n_classes)
    rule = None if stopping.rule == "none" else plugin("stopping.rule", "stopping", stopping.rule, stopping.settings)
    if rule:
        with naming("stopping.rule"):
            build(rule, n_classes=n_classes)
    if config.stream.rate:
        check_rate(config, config.stream.rate)
    prior = read_prior(config.model.prior) if config.model.prior else None
    montage = montage or read_montage(config.stream.montage)
    if prior:
        prior.check_task(config, paradigm)
        prior.check_montage(montage)
    own = paradigm.own_extractor() if features.extractor == paradigm.name else None
    extractor = plugin("features.extractor", "features", features.extractor, features.settings, own)
    if config.trial.ends_early and not getattr(extractor.func, "decides_early", False):
        raise ConfigError(
            f"trial.earliest: the extractor {features.extractor!r} needs each trial's whole window."
            f" Set it to trial.stop ({config.trial.stop:g})"
        )
    head = plugin("model.head", "heads", config.model.head, config.model.settings)
    if prior:
        _check_prior_is_used(config, extractor, head)
    signature = partial(_signature, config, paradigm, extractor, folder, montage)
    return Pipeline(
        config=config,
        folder=folder,
        paradigm=paradigm,
        extractor=extractor,
        head=head,
        gate_strategy=strategy,
        review_strategy=build(plugin("review.strategy", "strategies", review.strategy, review.settings)),
        stopping_rule=rule,
        cleaning=read_cleaning(config.preprocessing),
        montage=montage,
        prior=prior,
        signature=signature(getattr(extractor.func, "version", 1)),
        earlier_signatures={each: signature(each) for each in getattr(extractor.func, "upgrades_from", ())},
    )


def retune(pipeline: Pipeline, config: Config) -> Pipeline:
    """The pipeline with those tables of `config` that a running daemon can take up."""
    tuned = load_pipeline(
        pipeline.config.model_copy(update={name: getattr(config, name) for name in TUNABLE}),
        pipeline.folder,
        pipeline.montage,
    )
    return replace(
        tuned,
        extractor=pipeline.extractor,
        cleaning=pipeline.cleaning,
        prior=pipeline.prior,
        signature=pipeline.signature,
        earlier_signatures=pipeline.earlier_signatures,
    )


def fingerprints(config: Config) -> dict[str, str]:
    """Of each table that a running daemon cannot take up, with what the files that it names hold."""
    tables = config.model_dump(exclude=set(TUNABLE))
    return {name: json.dumps(table, sort_keys=True, default=_content) for name, table in tables.items()}


def _check_prior_is_used(config: Config, extractor: partial[Any], head: partial[Any]) -> None:
    if not takes(extractor, "prior"):
        raise ConfigError(
            f"model.prior: it would have no effect, as the extractor {config.features.extractor!r} takes no `prior`"
        )
    if not (getattr(extractor.func, "prior_shapes_rows", True) or takes(head, "belief")):
        raise ConfigError(
            f"model.prior: it would have no effect, as the head {config.model.head!r} learns from labels alone."
            " Use a built-in head, or leave the prior out"
        )


def _signature(
    config: Config, paradigm: Paradigm, extractor: partial[Any], folder: Path, montage: Montage | None, version: int
) -> str:
    name = config.features.extractor
    file = (config.paradigm if name == paradigm.name else name).rpartition(".py")[0]
    inputs = [
        version,
        list(config.classes),
        config.preprocessing.model_dump(exclude={"artifact_limit"}),
        (config.trial.start, config.trial.stop),
        (extractor.func.__name__, folder / Path(f"{file}.py").expanduser() if file else name, extractor.keywords),
        config.model.prior,
    ]
    if not _names_give_the_roles(paradigm):
        inputs.append(paradigm.roles)
    if montage:
        inputs.append(montage.digest)
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=_content).encode()).hexdigest()


def _names_give_the_roles(paradigm: Paradigm) -> bool:
    with suppress(ValueError):
        return paradigm.roles == paradigm.resolve_roles(paradigm.classes, {})
    return False


def _content(value: Any) -> str:
    """A file counts by what it holds, wherever it lies."""
    if isinstance(value, Path) and value.is_file():
        with value.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    return repr(value)
