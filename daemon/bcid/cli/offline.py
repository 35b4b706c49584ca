"""Commands that run the engine over recordings."""

import json
from pathlib import Path
from typing import Any

import click

from bcid.cli import options
from bcid.cli.options import OUTPUT, PATH, Source, check_output, config_argument, console, progress_bar
from bcid.errors import BcidError


@click.command()
@config_argument
@options.files_argument
@options.labels_option("what the gate asks")
@options.holdout_option
@click.option("--prior", type=PATH, help="Start from a prior made by `bcid prior`.")
@click.option("--trials", type=OUTPUT, help="Write a JSON line for each trial and pass.")
@click.option("--selections", type=OUTPUT, help="Write a JSON line for each selection and pass.")
@click.option("--controls/--no-controls", default=True, help="Also label at random, and the first N.")
@options.sweep_option
@click.option("--jobs", type=click.IntRange(1), help="Processes for a sweep. [default: one a core]")
def evaluate(
    source: Source,
    files: tuple[Path, ...],
    budgets: list[Any],
    holdout: float,
    prior: Path | None,
    trials: Path | None,
    selections: Path | None,
    controls: bool,
    sweeps: tuple[str, ...],
    jobs: int | None,
) -> None:
    """Run the engine over one person's recordings, and print its learning curve.

    A budget in --labels is a number, `all`, or `gate` for what the configured gate asks. If the scored trials lack a
    class, the score is `-`, although one class in ten may be absent.

    A line of --selections has `labels` (the budget), `file` (counted from 0), `onset` (seconds into that file),
    `choice` and `probability` (null if nothing was chosen), `n_flashes` (trials up to the decision) and `queried` (its
    label was used). In --trials, `seconds` is the time from the onset to the last sample used.
    """
    from bcid.cli.views.evaluation import print_evaluation
    from bcid.offline import evaluate as evaluation
    from bcid.offline.dataset import read_dataset

    if (sweeps and (trials or selections)) or (jobs and not sweeps):
        raise click.UsageError("--jobs goes only with --sweep, and --trials and --selections only without it")
    check_output(trials, (source.path, *files, *filter(None, [prior])))
    check_output(selections, (source.path, *files, *filter(None, [prior, trials])))
    fixed, budgets = options.path_setting("model.prior", prior), budgets or ["gate"]
    if sweeps:
        from bcid.cli.sweep import print_sweep, variants_of
        from bcid.offline.sweep import sweep

        variants = variants_of(source, fixed, sweeps)
        with progress_bar(f"Comparing {len(variants)} settings") as advance:
            swept = sweep(variants, source.folder, files, budgets, holdout, jobs, advance)
        print_sweep(console(), swept, source.config(*fixed))
        return
    pipeline = source.pipeline(*fixed)
    with progress_bar("Evaluating") as advance:
        result = evaluation.evaluate(
            pipeline, read_dataset(pipeline.config, files), budgets, holdout, controls, advance
        )
    for path, rows in ((trials, result.trial_rows()), (selections, result.selection_rows())):
        if path:
            path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    print_evaluation(console(), result)


@click.command()
@config_argument
@click.argument("files", nargs=-1, type=PATH)
@click.option("--out", type=OUTPUT, default="report.html", show_default=True, help="The HTML file to write.")
@click.option("--epochs", type=OUTPUT, metavar="X-epo.fif", help="Also export the trials for MNE.")
@click.option("--unfiltered", is_flag=True, help="Export them as recorded, with a baseline.")
@click.option("--baseline", type=click.FloatRange(0, 20), metavar="SECONDS", help="Its length. [default: 0.2]")
@options.labels_option("what the gate asks, and a ladder from none to all")
@options.holdout_option
def report(
    source: Source,
    files: tuple[Path, ...],
    out: Path,
    epochs: Path | None,
    unfiltered: bool,
    baseline: float | None,
    budgets: list[Any],
    holdout: float,
) -> None:
    """Write one HTML page on the profile or, given recordings, on their evaluation."""
    from bcid.offline import evaluate as evaluation
    from bcid.offline.dataset import read_dataset
    from bcid.offline.epochs import write_epochs
    from bcid.offline.report import contents
    from bcid.offline.report.page import write_page

    if (budgets or holdout) and not files:
        raise click.UsageError("--labels and --holdout are for recordings, and none was named")
    if out.suffix.lower() not in (".html", ".htm") or (epochs and not epochs.name.endswith(("-epo.fif", "_epo.fif"))):
        raise click.UsageError("the name after --out must end in .html, and that after --epochs in -epo.fif")
    if (unfiltered and not epochs) or (baseline is not None and not (unfiltered and baseline >= 0)):
        raise click.UsageError("--unfiltered goes only with --epochs, and --baseline SECONDS only with --unfiltered")
    is_demanded, baseline = baseline is not None, 0.2 if unfiltered and baseline is None else baseline
    for path in (out, epochs):
        check_output(path, (source.path, *files))
    pipeline = source.pipeline()
    if files:
        dataset = read_dataset(pipeline.config, files)
        budgets = budgets or contents.default_budgets(dataset, holdout)
        with progress_bar("Evaluating") as advance:
            result = evaluation.evaluate(pipeline, dataset, budgets, holdout, True, advance)
            found = contents.of_evaluation(pipeline, result, baseline)
    else:
        found = contents.of_profile(pipeline, baseline)
    write_page(found, out)
    click.echo(f"Wrote {out}.")
    if epochs:
        if (chosen := found.unfiltered if unfiltered else found.epochs) is None:
            raise BcidError(f"{epochs} was not written: no trial has its signal stored")
        if baseline is not None and chosen.tmin > 1 / chosen.info["sfreq"] - baseline:
            why = f"signal is stored only from {chosen.tmin:+.2f} s of each trial. For more, report on a recording"
            if is_demanded:
                raise BcidError(f"{epochs} was not written: {why}")
            click.echo(f"The {why}.")
        write_epochs(chosen, epochs)
        n_labelled, n_dropped = chosen.metadata["label"].count(), len(chosen.drop_log) - len(chosen)
        others = f" and {len(chosen) - n_labelled} unlabelled ones" * (len(chosen) > int(n_labelled))
        click.echo(f"Wrote {n_labelled} labelled trials{others} to {epochs}.")
        if n_dropped:
            click.echo(f"{n_dropped} more were rejected, or their signal is not stored. Its drop_log says which.")


@click.command()
@config_argument
@options.files_argument
def calibrate(source: Source, files: tuple[Path, ...]) -> None:
    """Teach the configured profile from labelled recordings.

    Trials that the profile has already learned are skipped. Where a file and the profile disagree on a class, the
    profile's label stands.
    """
    from bcid.offline import calibrate as calibration
    from bcid.offline.dataset import read_dataset

    pipeline = source.pipeline()
    click.echo("\n".join(calibration.calibrate(pipeline, read_dataset(pipeline.config, files))))


@click.command()
@config_argument
@options.files_argument
@click.option("--out", type=OUTPUT, required=True, help="The CSV file to write.")
def predict(source: Source, files: tuple[Path, ...], out: Path) -> None:
    """Apply the profile's current model to every trial of the recordings.

    The head stays fixed, while the features recentre on the recordings. The column `seen` is `profile` if the profile
    has learned the trial, `prior` if the prior was made from the recording, and `repeat` if the trial came earlier in
    these files.
    """
    from bcid.offline import predict as prediction
    from bcid.offline.dataset import read_dataset

    check_output(out, (source.path, *files))
    pipeline = source.pipeline()
    click.echo("\n".join(prediction.predict(pipeline, read_dataset(pipeline.config, files, needs_classes=False), out)))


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
