"""`bcid monitor`."""

from contextlib import suppress
from importlib.util import find_spec

import click

from bcid.cli.options import Source, optional_config_argument
from bcid.errors import BcidError

EXTRA = ("aiohttp", "plotly")


@click.command()
@optional_config_argument
@click.option("--port", type=click.IntRange(0, 65535), default=5580, show_default=True, help="0 takes a free one.")
def monitor(source: Source | None, port: int) -> None:
    """Serve a web page that shows the signal and the decoding, and takes labels."""
    if missing := [name for name in EXTRA if find_spec(name) is None]:
        raise BcidError(
            f"the monitor needs {' and '.join(missing)}. In bcid's source folder, run: pip install '.[monitor]'"
        )
    import asyncio
    import secrets

    from bcid.cli.connection import Connection
    from bcid.monitor.server import serve

    connection = Connection.of(source)
    # Keys and socket files shut this machine's other users out, and the page must not let them back in.
    token = secrets.token_urlsafe(16) if connection.key or connection.commands.startswith("ipc://") else ""

    def announce(url: str) -> None:
        click.echo(f"The monitor is at {url} (Ctrl-C ends it)")

    with suppress(KeyboardInterrupt):
        asyncio.run(serve(connection.client, connection.commands, port, token, announce))
