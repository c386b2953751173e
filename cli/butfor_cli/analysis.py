"""The commands that analyse the log: `ope`, for off-policy evaluation, and `drift`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from butfor.errors import ButforError
from butfor.reports import wording
from butfor.reports.offpolicy import OffPolicyReport
from butfor.times import now
from butfor_cli.terminal import Json, ModelOption, Seed, open_database, print_json, print_table, say, warn

app = typer.Typer()


@app.command()
def ope(
    model: ModelOption = None,
    policy: Annotated[Path | None, typer.Option(help="A file of item_id,position,probability.")] = None,
    unseen: Annotated[
        bool, typer.Option("--unseen", help="Only impressions that the model was not trained on.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Estimate the reward per impression that a model or a fixed policy would have earned on the log."""
    from butfor.log.reader import LogReader
    from butfor.model.store import load_model
    from butfor.offpolicy.evaluation import evaluate_policy
    from butfor.offpolicy.targets import FixedTarget, ModelTarget

    if policy and (model is not None or unseen):
        raise typer.BadParameter("cannot go with --model or --unseen", param_hint="--policy")
    with open_database() as (settings, database), database.read() as connection:
        log = LogReader(connection, now())
        if policy:
            report = evaluate_policy(log, FixedTarget(policy), settings.reward_rule)
        else:
            loaded = load_model(connection, settings, model)
            replayed = ModelTarget(connection, loaded, settings.goal_events)
            watermark = loaded.manifest.watermark
            report = evaluate_policy(log, replayed, settings.reward_rule, watermark=watermark, unseen=unseen)
    for note in report.notes:
        warn(note)
    if as_json:
        print_json(report)
    else:
        _print_estimates(report)


def _print_estimates(report: OffPolicyReport) -> None:
    say(
        f"{report.rows:,} impressions with a reward rate of {report.logged_reward_rate:.4g}; "
        f"effective sample size {report.effective_sample_size:,.1f}.\n"
    )
    if report.ips:
        estimates = {"ips": report.ips, "clipped_ips": report.clipped_ips, "snips": report.snips, "dr": report.dr}
        rows = [[name, value.estimate, value.low, value.high] for name, value in estimates.items() if value]
        print_table(["estimator", "estimate", "low (95%)", "high"], rows)
    if report.reason:
        say(f"No confident figure: {report.reason}.")


@app.command()
def drift(
    vectors: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="A.npy B.npy", help="Test two arrays of vectors instead.")
    ] = None,
    model: ModelOption = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Measure how biased exposure is, and how far traffic has moved from what the model learned."""
    if vectors:
        _compare_vectors(vectors, seed, as_json)
        return
    from butfor.model.store import load_model
    from butfor.reports.stored import DRIFT
    from butfor_cli.keeping import keep_for_console
    from butfor_trainer.drift.report import read_drift

    with open_database() as (settings, database):
        with database.read() as connection:
            report = read_drift(connection, settings, load_model(connection, settings, model), seed)
        if model is None:
            keep_for_console(database, DRIFT, report)
    if as_json:
        print_json(report)
        return
    for title, sentence in wording.describe_shifts(report):
        say(f"{title}\n  {sentence}")
    if report.new_user_share is not None:
        say(f"\n{report.new_user_share:.0%} of recent impressions went to users new to version {report.model_version}.")


def _compare_vectors(paths: tuple[Path, Path], seed: int, as_json: bool) -> None:
    """Run the shift test on two .npy files of vectors, and print its distances."""
    import numpy as np

    from butfor.reports.drift import ShiftTest
    from butfor.statistics.shift import as_independent_samples, shift

    arrays = []
    for path in paths:
        try:
            arrays.append(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, EOFError) as error:
            raise ButforError(f"{path} is not a .npy file of numbers: {error}") from None
    measured = shift(*as_independent_samples(*arrays), np.random.default_rng(seed))
    test = ShiftTest(**asdict(measured) | {"direction": measured.direction.tolist()})
    if as_json:
        print_json(test)
        return
    rows = [[name, getattr(test, name), test.training.get(name)] for name in ("sw", "max_sw", "dsw", "pac_sw")]
    print_table(["distance", "held out", "training"], rows)
    say(f"\nKL {test.kl:.3g}, a penalty of {test.kl_penalty:.3g}. {wording.describe_shift(test)}")
