"""`bcid export-bids`."""

from pathlib import Path

import click

from bcid.cli.options import OUTPUT, PATH


def _label(context: click.Context, parameter: click.Parameter, text: str | None) -> str | None:
    if text is not None and not ((text := text.removeprefix("sub-")).isascii() and text.isalnum()):
        raise click.BadParameter("expected letters and digits, such as 07")
    return text


@click.command("export-bids")
@click.argument("recordings", nargs=-1, required=True, type=PATH)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The data set's folder.")
@click.option("--key", type=OUTPUT, help="The file that says who is which subject. [default: OUT.key.json]")
@click.option("--subject", callback=_label, metavar="LABEL", help="The subject that this one profile is.")
@click.option("--keep-names", is_flag=True, help="Write the profiles' names, and the ids of trials and selections.")
@click.option("--keep-dates", is_flag=True, help="Write when each recording began.")
def export_bids(
    recordings: tuple[Path, ...], out: Path, key: Path | None, subject: str | None, keep_names: bool, keep_dates: bool
) -> None:
    """Add recorded sessions to a BIDS data set, without names or dates.

    Lost samples are marked `EDGE boundary`, and trigger and clock channels are zeroed. If two different profiles have
    one name, say who is who with --subject.
    """
    from bcid.offline.bids.export import Options, export

    for line in export(recordings, out, Options(key, subject, keep_names, keep_dates)):
        click.echo(line)
