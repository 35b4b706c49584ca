"""Commands that learn from recordings, or predict them."""

from pathlib import Path

import click

from bcid.cli.options import OUTPUT, PATH, Source, check_output, config_argument, files_argument


@click.command()
@config_argument
@files_argument
def calibrate(source: Source, files: tuple[Path, ...]) -> None:
    """Teach the configured profile from labelled recordings."""
    from bcid.offline import calibrate as calibration
    from bcid.offline.coverage import describe_absences
    from bcid.offline.script import read_script

    pipeline = source.pipeline()
    script = read_script(pipeline.config, files)
    result = calibration.calibrate(pipeline, script)
    for each in result.passed_over:
        part = f"{each.n_repeated} of the {each.n_labelled} labels in " if each.n_repeated < each.n_labelled else ""
        click.echo(f"Passed over {part}{each.path}: the profile has learned {'them' if part else 'it'} already.")
        if each.n_disputed:
            click.echo(f"The profile has another class for {each.n_disputed} of those trials, and keeps its own.")
    if absences := describe_absences(script, pipeline.config):
        click.echo(f"In these recordings {absences}.")
    for reason, count in result.rejections.items():
        click.echo(f"Rejected {count} trials: {reason}.")
    click.echo(f"Added {result.n_added} labels; {result.store} now has {result.n_labels}.")


@click.command()
@config_argument
@files_argument
@click.option("--out", type=OUTPUT, required=True, help="The CSV file to write.")
def predict(source: Source, files: tuple[Path, ...], out: Path) -> None:
    """Apply the profile's current model to every trial of the recordings."""
    from bcid.offline import predict as prediction
    from bcid.offline.coverage import describe_absences
    from bcid.offline.script import read_script

    check_output(out, (source.path, *files))
    pipeline = source.pipeline()
    script = read_script(pipeline.config, files, needs_classes=False)
    store, n_rows, seen = prediction.predict(pipeline, script, out)
    click.echo(f"Wrote {n_rows} trials to {out}, by the model in {store}.")
    for where, count in seen.items():
        why = "repeat earlier ones" if where == "repeat" else f"have been learned by the {where}"
        click.echo(f"{count} of them {why}, and are no test of the model. Their column `seen` says {where}.")
    if script.answers and (absences := describe_absences(script, pipeline.config)):
        click.echo(f"In these recordings {absences}.")


@click.command()
@config_argument
@click.argument("folders", nargs=-1, required=True, type=PATH)
@click.option("--out", type=OUTPUT, required=True, help="The file to write.")
def prior(source: Source, folders: tuple[Path, ...], out: Path) -> None:
    """Build a starting prior. Each folder holds one person's, or one day's, recordings."""
    from bcid.io.pipelines import load_pipeline
    from bcid.io.priors import write_prior
    from bcid.offline.prior import learn_prior

    check_output(out, (source.path,))
    config = source.config()
    # The configuration may already name the file that this makes.
    config = config.model_copy(update={"model": config.model.model_copy(update={"prior": None})})
    learned, sources, n_trials = learn_prior(load_pipeline(config, source.folder), folders)
    write_prior(out, learned, sources.arrays())
    click.echo(f"Wrote {out}, from {n_trials} trials in {len(folders)} folders.")
