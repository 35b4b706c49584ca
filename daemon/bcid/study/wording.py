"""A study's figures as text, for the terminal and the page alike."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from bcid.study.group import Group


def interval(row: Mapping[str, Any], sign: str = "") -> str:
    if row["mean"] is None:
        return "-"
    reach = "" if row["low"] is None else f" ({row['low']:{sign}.3f} to {row['high']:{sign}.3f})"
    return f"{row['mean']:{sign}.3f}{reach}"


def p_value(p: float | None) -> str:
    return "-" if p is None else "< 0.001" if p < 0.001 else f"{p:.3f}"


def counted(group: Group) -> str:
    counts = group.counts()
    return (
        f"Scored {counts['people scored']} of {counts['people']} people,"
        f" on {counts['recordings used']} of {counts['recordings']} recordings."
    ) + f" Without the copies, the group has {counts['people scored'] - counts['copies']}." * bool(counts["copies"])


def winner(group: Group) -> str | None:
    if not (best := group.winner):
        return None
    left_out = interval(asdict(best.left_out))
    return (
        f"By {group.metrics[0].name}, averaged over the budgets, the best setting is “{best.setting}”, with"
        f" {best.own_score:.3f} on the {best.left_out.n} people who chose it."
        f" Given the setting that the others chose, people score {left_out}, which is the figure to report."
        f" For {best.choices[best.setting]} of them, the others chose that best setting."
        f" The configuration as it stands scores {best.standing:.3f}."
    )
