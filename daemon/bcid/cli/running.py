"""Commands that run the daemon or ask it how it is."""

import json
from contextlib import suppress
from typing import Any

import click

from bcid.cli.options import Source, config_argument, optional_config_argument
from bcid.errors import BcidError
from bcid.protocol import DEFAULT_COMMANDS


@click.command()
@config_argument
def run(source: Source) -> None:
    """Run the daemon."""
    from bcid.service.daemon import Daemon

    Daemon(source.config, source.folder).run()


@click.command()
@optional_config_argument
@click.option("--address", help=f"The daemon's command socket. [default: the configuration's, or {DEFAULT_COMMANDS}]")
@click.option("--json", "as_json", is_flag=True, help="Print the whole reply.")
@click.option("-f", "--follow", is_flag=True, help="Print predictions and other events as they come, until Ctrl-C.")
def status(source: Source | None, address: str | None, as_json: bool, follow: bool) -> None:
    """Ask the running daemon how it is."""
    from bcid.cli.connection import Connection

    if follow and (address or as_json):
        raise click.UsageError("--follow goes with neither --address nor --json; name the daemon's CONFIG instead")
    connection = Connection.of(source)
    if follow:
        from bcid.cli import following

        with connection.client(timeout=following.START_SECONDS) as client, suppress(KeyboardInterrupt):
            for line in following.follow(client):
                click.echo(line)
        return
    reply = connection.ask({"type": "status"}, address)
    if not reply["ok"]:
        raise BcidError(reply["error"]["message"])
    click.echo(json.dumps(reply, indent=2) if as_json else _describe(reply))


def _describe(status: dict[str, Any]) -> str:
    sitting, latency = status["sitting"], status["latency"]
    measured = f" (measured {status['measured_rate']:.1f})" if status["measured_rate"] else ""
    stream = f", {len(status['channels'])} channels at {status['rate']:g} Hz{measured}" if status["rate"] else ""
    right = f", {sitting['n_right']} of them predicted right" if sitting["n_labels"] else ""
    lines = {
        "state": status["message"],
        "stream": status["stream"] + stream,
        "markers": status["markers"],
        "task": f"{status['paradigm']}: {', '.join(status['classes'])}",
        "profile": f"{status['profile']}, {status['n_trials']} trials, {status['n_labels']} labels",
        "store": status["store"],
        "sitting": f"{status['session']}, mode {status['mode']}, {status['calibration']}",
        "trials": f"{sitting['n_trials']} predicted, {sitting['n_rejected']} rejected, {sitting['n_asked']} asked",
        "labels": f"{sitting['n_labels']}{right}",
        "latency": f"{latency['p50_ms']:.2f} ms median, {latency['p99_ms']:.2f} ms p99" if latency else "-",
    }
    return "\n".join(f"{name:9}{text}" for name, text in lines.items())
