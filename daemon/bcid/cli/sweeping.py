"""The configurations that `--sweep` asks for."""

import math
from collections.abc import Sequence
from itertools import product

import click

from bcid.cli.options import Source
from bcid.offline.sweep import Variant

MAX_VARIANTS = 256


def split_values(text: str) -> list[str]:
    """At the commas that lie outside brackets and quotes."""
    values, depth, quote = [""], 0, ""
    for character in text:
        if character in "\"'" and quote in ("", character):
            quote = "" if quote else character
        elif not quote:
            depth += (character in "[{") - (character in "]}")
        if character == "," and not depth and not quote:
            values.append("")
        else:
            values[-1] += character
    return list(dict.fromkeys(value.strip() for value in values))


def variants_of(source: Source, fixed: Sequence[str], sweeps: Sequence[str]) -> list[Variant]:
    """Every combination, each checked before any is run, and the configuration as it stands if it is none of them."""
    axes: dict[str, list[str]] = {}
    for key, _, text in (each.partition("=") for each in sweeps):
        key, values = key.strip(), split_values(text)
        if not (key and all(values)) or key in axes:
            raise click.BadParameter(
                "expected KEY=A,B,C once for each key, such as 'preprocessing.band=[8,30],[4,40]'", param_hint="--sweep"
            )
        axes[key] = [f"{key}={value}" for value in values]
    if (count := math.prod(map(len, axes.values()))) > MAX_VARIANTS:
        raise click.BadParameter(f"that makes {count} combinations; the limit is {MAX_VARIANTS}", param_hint="--sweep")
    variants = [Variant(overrides, source.config(*fixed, *overrides)) for overrides in product(*axes.values())]
    standing = source.config(*fixed)
    return variants if any(each.config == standing for each in variants) else [*variants, Variant((), standing)]
