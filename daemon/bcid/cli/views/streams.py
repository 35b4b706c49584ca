"""`bcid streams`: a few lines on each stream in sight."""

import os
from collections import Counter

from rich.console import Console
from rich.table import Table

from bcid.io.lsl import StreamReport, configure_lsl, list_streams
from bcid.offline.starter import marker_listing
from bcid.preprocessing.settings import StreamSettings


def print_streams(console: Console, settings: StreamSettings, seconds: float) -> None:
    configure_lsl(settings)
    reports = list_streams(seconds)
    for report in reports:
        description = report.description
        console.print(f"{description.name!r}, type {report.type!r}, on {description.host}", style="bold")
        table = Table.grid(padding=(0, 2))
        for topic, text in _facts(report, seconds).items():
            table.add_row(f"  {topic:8}", text)
        console.print(table)
    if not reports:
        console.print("No stream is in sight. Is the amplifier's program running, with its LSL output on?")
        if os.environ.get("LSLAPICFG"):
            console.print("$LSLAPICFG decides how far to look, in place of --scope and --peer.")
        elif settings.scope == "machine" and not settings.peers:
            console.print("Only this machine was searched. For another, give --peer HOST or --scope link.")


def _facts(report: StreamReport, seconds: float) -> dict[str, str]:
    description = report.description
    if report.carries_markers:
        facts = {"markers": marker_listing(Counter(report.markers)) or f"none in {seconds:g} s; try --seconds 30"}
    else:
        names = ", ".join(label or "?" for label in description.labels) if any(description.labels) else "no names"
        measured = f", {report.measured_rate:.1f} measured" if report.measured_rate else ""
        facts = {
            "channels": f"{len(description.labels)}: {names}",
            "units": ", ".join(dict.fromkeys(filter(None, description.units))) or "not declared",
            "rate": f"{description.rate:g} Hz declared{measured}",
        }
    return facts | ({"problem": report.problem} if report.problem else {})
