"""Commands that make and check a configuration."""

import click

from bcid.cli.options import Source, config_argument

PARADIGMS = ("motor_imagery", "p300", "ssvep")


@click.command()
@click.argument("paradigm", type=click.Choice(PARADIGMS))
def init(paradigm: str) -> None:
    """Print a commented starting configuration."""
    from bcid.resources import read_resource

    click.echo(read_resource(f"configs/{paradigm}.toml"), nl=False)


@click.command()
@config_argument
def check(source: Source) -> None:
    """Validate a configuration and print the settings in effect."""
    import tomli_w

    from bcid.adapters.sockets import read_keys
    from bcid.profiles.directory import state_directory

    config = source.recipe().config
    read_keys(config.zmq)
    effective = config.model_copy(update={"state_dir": state_directory(config.state_dir)})
    click.echo(tomli_w.dumps(effective.model_dump(mode="json", exclude_none=True)), nl=False)
