"""`bcid task`: the programs that the person in the chair sees."""

import functools
import os
import signal
import sys
from collections.abc import Callable
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click

from bcid.cli.options import PATH, Decorated, Source, client_options, config_argument
from bcid.errors import BcidError

if TYPE_CHECKING:
    from bcid.tasks.launch import Launch
    from bcid.tasks.spelling import SpellingOptions

SECONDS = click.FloatRange(0.01, 60)


@click.group()
def task() -> None:
    """Show a task to the person in the chair.

    CONFIG says where the running daemon is, and the daemon says what to show."""


def _options(*options: Callable[[Decorated], Decorated]) -> Callable[[Decorated], Decorated]:
    return lambda command: functools.reduce(lambda inner, option: option(inner), reversed(options), command)


def _with_launch(command: Decorated) -> Decorated:
    """Adds the options that every task has, and passes the command a `Launch` first."""

    @config_argument
    @click.option("--simulate", is_flag=True, help="Bring a daemon and a simulated person, and keep nothing.")
    @click.option("--display", type=click.IntRange(0), default=0, help="Which display, counted from 0.")
    @click.option("--windowed", is_flag=True, help="In a window, for trying it out.")
    @functools.wraps(command)
    def with_launch(source: Source, simulate: bool, display: int, windowed: bool, **others: Any) -> None:
        if find_spec("pygame") is None:
            raise BcidError('the tasks need pygame-ce. In bcid\'s source folder, run: pip install ".[tasks]"')
        os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
        from bcid.tasks.display import DisplayOptions
        from bcid.tasks.launch import Launch

        if source.overrides and not simulate:
            _check_overrides(source.overrides, ("stream.",) if command.__name__ == "delay" else ("zmq.",))
        if simulate and others.get("profile"):
            raise click.UsageError("--profile does not go with --simulate, which keeps nothing")
        # So that a simulated daemon and its folder are cleared away in this case too.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))
        launch = Launch(
            source.config(),
            source.folder,
            {} if simulate else client_options(source),
            DisplayOptions(display, windowed, others.pop("patch", True)),
            click.echo,
            others.pop("font", None),
            simulate,
            others.pop("accept_flicker", False),
        )
        command(launch, **others)

    return with_launch


def _check_overrides(overrides: tuple[str, ...], used: tuple[str, ...]) -> None:
    if unused := [each for each in overrides if not each.strip().startswith(used)]:
        raise click.UsageError(f"--set {unused[0]} would have no effect here. Give it to bcid run")


person_options = _options(
    click.option("--profile", metavar="NAME", help="Start a session for this person. [default: the open one]"),
    click.option("--patch", is_flag=True, help="Light a patch for a photodiode at each onset."),
    click.option("--font", type=PATH, metavar="FILE", help="A font to try before the others."),
)
flicker_option = click.option(
    "--accept-flicker", is_flag=True, help="Everyone who sees the screen has accepted the epilepsy warning already."
)


def _spelling_options(pause: float) -> Callable[[Decorated], Decorated]:
    return _options(
        person_options,
        flicker_option,
        click.option("--layout", type=PATH, metavar="FILE", help="A text file with one row of keys a line."),
        click.option("--language", type=PATH, metavar="FILE", help="From `bcid language train`. [default: English]"),
        click.option("--no-language", is_flag=True, help="Use no language model."),
        click.option("--copy", default="", metavar="TEXT", help="Copy-spell this first, with labels."),
        click.option("--cues", type=click.IntRange(0, 10_000), help="Cue so many keys first. [default: as needed]"),
        click.option("--selections", type=click.IntRange(0), help="End after so many free ones. [default: at Esc]"),
        click.option("--pause", type=SECONDS, default=pause, show_default=True, help="Seconds to find the next key."),
        click.option("--simulated-text", metavar="TEXT", help="What the simulated person types."),
    )


def _spelling(launch: "Launch", given: dict[str, Any]) -> "SpellingOptions":
    from bcid.tasks.spelling import SpellingOptions
    from bcid.tasks.text.counts import read_counts
    from bcid.tasks.text.layout import load_layout

    if given["simulated_text"] is not None and not launch.simulate:
        raise click.UsageError("--simulated-text needs --simulate")
    if given["language"] and given["no_language"]:
        raise click.UsageError("--language does not go with --no-language")
    return SpellingOptions(
        pause=given["pause"],
        layout=load_layout(given["layout"]) if given["layout"] else None,
        copy=given["copy"],
        n_cues=given["cues"],
        n_selections=given["selections"],
        simulated_text=given["simulated_text"],
        language=read_counts(given["language"]) if given["language"] else None,
        predicts=not given["no_language"],
    )


@task.command()
@_with_launch
@person_options
@click.option("--trials", type=click.IntRange(1), default=120, show_default=True, help="Of calibration, at most.")
@click.option("--break-every", type=click.IntRange(1), default=20, show_default=True, help="Trials between breaks.")
@click.option("--control", type=click.IntRange(0), default=120, show_default=True, help="Seconds of control after it.")
def cues(launch: "Launch", profile: str | None, trials: int, break_every: int, control: int) -> None:
    """Motor imagery: cued calibration, then free or continuous control."""
    from bcid.tasks.cues import CueOptions, Cues

    launch.task(lambda presenter, link: Cues(presenter, link, CueOptions(trials, control, break_every)), profile)


@task.command()
@_with_launch
@_spelling_options(pause=2.0)
@click.option("--flash", type=SECONDS, default=0.1, show_default=True, help="Seconds for which a flash lasts.")
@click.option("--gap", type=SECONDS, default=0.067, show_default=True, help="Seconds between two flashes.")
def speller(launch: "Launch", profile: str | None, flash: float, gap: float, **given: Any) -> None:
    """P300: a speller whose keys flash in groups."""
    from bcid.tasks.speller import Speller

    options = _spelling(launch, given)
    launch.task(lambda presenter, link: Speller(presenter, link, options, flash, gap), profile)


@task.command()
@_with_launch
@_spelling_options(pause=1.0)
def keyboard(launch: "Launch", profile: str | None, **given: Any) -> None:
    """SSVEP or c-VEP: a keyboard whose keys flicker."""
    from bcid.tasks.keyboard import Keyboard

    options = _spelling(launch, given)
    launch.task(lambda presenter, link: Keyboard(presenter, link, options), profile)


@task.command()
@_with_launch
@flicker_option
@click.option(
    "--channel", required=True, help="The photodiode's channel in the EEG stream: its name, or number from 1."
)
@click.option("--flashes", type=click.IntRange(5, 600), default=30, show_default=True)
def delay(launch: "Launch", channel: str, flashes: int) -> None:
    """Measure markers.delay with a photodiode. It needs no daemon."""
    launch.delay(channel, flashes)
