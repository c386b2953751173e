"""ope and drift."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from butfor.errors import ButforError
from butfor.reports import wording
from butfor.times import now
from butfor_cli.terminal import Json, ModelOption, Seed, opened, print_json, say, table, warn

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
    """The reward per impression that a model or a fixed policy would have earned on the log."""
    from butfor.log.reader import LogReader
    from butfor.model.store import load_model
    from butfor.offpolicy.evaluation import evaluate_policy
    from butfor.offpolicy.targets import FixedTarget, ModelTarget

    if policy and (model is not None or unseen):
        raise typer.BadParameter("cannot go with --model or --unseen", param_hint="--policy")
    with opened() as (settings, database), database.read() as connection:
        log = LogReader(connection, now())
        if policy:
            found = evaluate_policy(log, FixedTarget(policy), settings.reward_rule)
        else:
            loaded = load_model(connection, settings, model)
            replayed, watermark = ModelTarget(connection, loaded, settings.goal_events), loaded.manifest.watermark
            found = evaluate_policy(log, replayed, settings.reward_rule, watermark=watermark, unseen=unseen)
    for note in found.notes:
        warn(note)
    if as_json:
        return print_json(found)
    say(
        f"{found.rows:,} impressions with a reward rate of {found.logged_reward_rate:.4g}; "
        f"effective sample size {found.effective_sample_size:,.1f}.\n"
    )
    if found.ips:
        estimates = {"ips": found.ips, "clipped_ips": found.clipped_ips, "snips": found.snips, "dr": found.dr}
        rows = ([name, each.estimate, each.low, each.high] for name, each in estimates.items() if each)
        table(["estimator", "estimate", "low (95%)", "high"], rows)
    return say(f"No confident figure: {found.reason}.") if found.reason else None


@app.command()
def drift(
    vectors: Annotated[
        tuple[Path, Path] | None, typer.Option(metavar="A.npy B.npy", help="Test two arrays of vectors instead.")
    ] = None,
    model: ModelOption = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """How biased exposure is, and how far traffic has moved from what the model learned."""
    if vectors:
        return _compare_vectors(vectors, seed, as_json)
    from butfor.model.store import load_model
    from butfor.reports.stored import DRIFT
    from butfor_cli.keeping import keep_for_console
    from butfor_trainer.drift.report import read_drift

    with opened() as (settings, database):
        with database.read() as connection:
            found = read_drift(connection, settings, load_model(connection, settings, model), seed)
        if model is None:
            keep_for_console(database, DRIFT, found)
    if as_json:
        return print_json(found)
    for title, sentence in wording.shifts(found):
        say(f"{title}\n  {sentence}")
    if found.new_user_share is not None:
        say(f"\n{found.new_user_share:.0%} of recent impressions went to users new to version {found.model_version}.")
    return None


def _compare_vectors(paths: tuple[Path, Path], seed: int, as_json: bool) -> None:
    import numpy as np

    from butfor.reports.drift import ShiftTest
    from butfor.statistics.shift import independent, shift

    arrays = []
    for path in paths:
        try:
            arrays.append(np.lib.format.open_memmap(path, mode="r"))
        except (ValueError, EOFError) as error:
            raise ButforError(f"{path} is not a .npy file of numbers: {error}") from None
    measured = shift(*independent(*arrays), np.random.default_rng(seed))
    found = ShiftTest(**asdict(measured) | {"direction": measured.direction.tolist()})
    if as_json:
        print_json(found)
        return
    table(
        ["distance", "held out", "training"],
        ([n, getattr(found, n), found.training.get(n)] for n in ("sw", "max_sw", "dsw", "pac_sw")),
    )
    say(f"\nKL {found.kl:.3g}, a penalty of {found.kl_penalty:.3g}. {wording.shift(found)}")
