"""Commands over recordings."""

import json
from pathlib import Path
from typing import Any

import click

from bcid.cli.options import OUTPUT, PATH, Source, check_output, config_argument, console, files_argument


def _budgets(context: click.Context, parameter: click.Parameter, text: str | None) -> list[Any]:
    parts = [part.strip().lower() for part in (text or "gate").split(",")]
    if not all(part.isdecimal() or part in ("all", "gate") for part in parts):
        raise click.BadParameter("expected numbers, `all` or `gate`, such as 6,10,all")
    return list(dict.fromkeys(int(part) if part.isdecimal() else part for part in parts))


@click.command()
@config_argument
@files_argument
@click.option(
    "--labels", "budgets", callback=_budgets, metavar="N,N,all", help="One pass a budget. [default: what the gate asks]"
)
@click.option(
    "--holdout",
    type=click.FloatRange(0, 1),
    default=0.0,
    help="Forbid labels on this last share of the trials, and score on it.",
)
@click.option("--prior", type=PATH, help="Start from a prior made by `bcid prior`.")
@click.option("--trials", type=OUTPUT, help="Write a JSON line for each trial and pass.")
@click.option("--controls/--no-controls", default=True, help="Also label at random, and the first N.")
def evaluate(
    source: Source,
    files: tuple[Path, ...],
    budgets: list[Any],
    holdout: float,
    prior: Path | None,
    trials: Path | None,
    controls: bool,
) -> None:
    """Run the engine over one person's recordings, and print its learning curve."""
    from bcid.cli.curves import print_evaluation
    from bcid.offline import evaluate as evaluation
    from bcid.offline.script import read_script

    check_output(trials, (source.path, *files))
    recipe = source.recipe(*([f"model.prior={json.dumps(str(prior), ensure_ascii=False)}"] if prior else []))
    result = evaluation.evaluate(recipe, read_script(recipe.config, files), budgets, holdout, controls)
    if trials:
        result.write_trials(trials)
    print_evaluation(console(), result)


@click.command()
@config_argument
@files_argument
def calibrate(source: Source, files: tuple[Path, ...]) -> None:
    """Teach the configured profile from labelled recordings."""
    from bcid.offline import profiles
    from bcid.offline.script import read_script

    recipe = source.recipe()
    result = profiles.calibrate(recipe, read_script(recipe.config, files))
    for path in result.repeated:
        click.echo(f"Passed over {path}: the profile has learned it already.")
    for reason, count in result.rejections.items():
        click.echo(f"Rejected {count} trials: {reason}.")
    click.echo(f"Added {result.n_added} labels; {result.store} now has {result.n_labels}.")


@click.command()
@config_argument
@files_argument
@click.option("--out", type=OUTPUT, required=True, help="The CSV file to write.")
def predict(source: Source, files: tuple[Path, ...], out: Path) -> None:
    """Apply the profile's current model to every trial of the recordings."""
    from bcid.offline import profiles
    from bcid.offline.script import read_script

    check_output(out, (source.path, *files))
    recipe = source.recipe()
    store, n_rows = profiles.predict(recipe, read_script(recipe.config, files, needs_classes=False), out)
    click.echo(f"Wrote {n_rows} trials to {out}, by the model in {store}.")


@click.command()
@config_argument
@click.argument("folders", nargs=-1, required=True, type=PATH)
@click.option("--out", type=OUTPUT, required=True, help="The file to write.")
def prior(source: Source, folders: tuple[Path, ...], out: Path) -> None:
    """Build a starting prior. Each folder holds one person's, or one day's, recordings."""
    from bcid.adapters.priors import write_prior
    from bcid.adapters.recipes import load_recipe
    from bcid.offline.prior import learn_prior

    check_output(out, (source.path,))
    config = source.config()
    # The configuration may already name the file that this makes.
    config = config.model_copy(update={"model": config.model.model_copy(update={"prior": None})})
    learned, n_trials = learn_prior(load_recipe(config, source.folder), folders)
    write_prior(out, learned)
    click.echo(f"Wrote {out}, from {n_trials} trials in {len(folders)} folders.")
